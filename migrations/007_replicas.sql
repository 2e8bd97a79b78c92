-- Runs that crash their replica

alter table synedrix.replicas
  -- The run whose own code is blocking the event loop. The next heartbeat of the main thread clears it.
  add column stalled_by uuid,
  -- The run that has been on a dead replica before and is now the only such run in its own code.
  add column running_code_of uuid;

alter table synedrix.runs
  -- How many replicas have died with it. Unlike `moves`, progress does not reset it.
  add column crashes integer not null default 0,
  -- The last of those deaths, counted from 1, that came during its turn in its own code. A person is asked about it.
  add column suspect_crash integer,
  -- Its own code was blocking a replica that died, so whoever claims it next fails it without running it.
  add column is_set_aside boolean not null default false;

-- A database that goes back

-- An epoch is a stretch of the database's life in which it cannot have lost a commit. PostgreSQL empties an unlogged
-- table when it recovers from a crash and when a standby is promoted, which is what ends one.
create unlogged table synedrix.epoch (
  is_only boolean primary key default true check (is_only),
  id uuid not null default gen_random_uuid(),
  began_at timestamptz not null default now(),
  -- Every replica has said what the database lost, or has had its time to.
  is_settled boolean not null default false
);
insert into synedrix.epoch (is_settled) values (true);

alter table synedrix.replicas
  -- The last epoch in which it reported.
  add column epoch_id uuid,
  -- A count that falls shows a restore, which may bring the old epoch with it.
  add column beats bigint not null default 1;

-- The invocations that had acted in commits that the database has lost. Their runs may be missing altogether.
create table synedrix.lost_work (
  tenant text not null,
  invocation_id text not null,
  -- The hash of the last event that was lost, so that a second report of one loss adds nothing.
  head text not null,
  found_at timestamptz not null default clock_timestamp(),
  primary key (tenant, invocation_id, head)
);

-- A writer that names no epoch is not a replica, or has the embedded database to itself.
create function synedrix.is_epoch(known uuid) returns boolean language plpgsql stable as $$
begin
  return known is null or exists (select from synedrix.epoch where id = known);
end $$;

-- Compares the journal with what a replica remembers having stored, and gives the number of runs that have lost some.
create function synedrix.report_writes(replica uuid, epoch uuid, writes json) returns integer language plpgsql as $$
declare
  w record;
  lost integer := 0;
begin
  perform synedrix.require_read_committed();
  for w in
    select * from json_to_recordset(writes) as s (
      id uuid, tenant text, invocation_id text, seq integer, head text, has_acted boolean)
    where not exists (select from synedrix.journal j where j.run_id = s.id and j.last_seq = s.seq and j.head = s.head)
    order by id
  loop
    if w.has_acted then
      insert into synedrix.lost_work values (w.tenant, w.invocation_id, w.head) on conflict do nothing;
      continue when not found;
    end if;
    lost := lost + 1;
    -- The revision leaps, so that it cannot climb back to one that a writer of the lost commits still holds.
    update synedrix.runs
    set revision = revision + 100000, guard = coalesce(guard + 1, 0), needs = synedrix.with_format_2(needs),
        status = case when owner is null then status else 'queued' end, owner = null
    where id = w.id and ended_at is null;
  end loop;
  update synedrix.replicas set epoch_id = epoch where id = replica;
  return lost;
end $$;
