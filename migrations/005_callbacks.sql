-- One row for each call that was given a `Callback-Url`. A run has one writer, and its callback may reach any replica,
-- so the callback is left here until that writer has put it in the journal.
create table synedrix.callbacks (
  -- A digest of the address's token. The token itself is stored nowhere.
  id text primary key,
  run_id uuid not null,
  call_id text not null,
  max_result_bytes integer not null,
  -- Of the callback that was taken, keyed with the token. It tells a repeat from a different callback.
  digest text,
  -- That callback, until it is in the journal.
  body bytea,
  -- While there is a body: when the sweep next tries to put it in the journal.
  due_at timestamptz,
  sweeps integer not null default 0,
  -- A writer that is about to end the call without its callback raises this, and notes the run's owner at that moment.
  closings integer not null default 0,
  closed_under uuid
);

create index callbacks_by_run on synedrix.callbacks (run_id, call_id);
create index callbacks_due on synedrix.callbacks (due_at) where due_at is not null;

create function synedrix.erase_callbacks() returns trigger language plpgsql as $$
begin
  delete from synedrix.callbacks where run_id = new.id;
  return null;
end $$;

-- This is a trigger so that an erasure by a format 1 replica removes them too.
create trigger erase_callbacks after update of erased_at on synedrix.runs
for each row execute function synedrix.erase_callbacks();
