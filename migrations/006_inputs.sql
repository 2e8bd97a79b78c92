-- Attachments and large inputs. A run with neither has no weight, and no row in these tables.

alter table synedrix.runs
  -- About how many bytes of memory its input and attachments take, with those of the runs that it goes on from.
  add column weight integer,
  -- The part of that which its envelope and approvals repeat.
  add column listed_weight integer;

-- A copy of the events of a run's first commit without the input, for the readers that do not show it.
create table synedrix.briefs (run_id uuid primary key, body bytea not null);

create table synedrix.attachments (
  id uuid primary key,
  -- The run that brought it, and that run's later turns and forks. It goes when the last of them is erased.
  holders uuid[] not null,
  body bytea not null
);

create index attachments_by_holder on synedrix.attachments using gin (holders);
-- Images and PDFs are compressed already.
alter table synedrix.attachments alter column body set storage external;

-- `content` holds the sealed attachments end to end. Calling this a second time changes nothing.
create function synedrix.store_inputs(
  run uuid, of_weight integer, of_listed_weight integer, brief bytea, heir_of uuid, files json, content bytea)
returns void language plpgsql as $$
begin
  update synedrix.runs set weight = of_weight, listed_weight = of_listed_weight
  where id = run and weight is null and erased_at is null;
  if not found then return; end if;
  insert into synedrix.briefs values (run, brief);
  update synedrix.attachments set holders = holders || run where id in (
    select id from synedrix.attachments where holders @> array[heir_of] order by id for no key update);
  insert into synedrix.attachments
  select f.id, array[run], substring(content from f.at for f.length)
  from json_to_recordset(files) as f (id uuid, at integer, length integer);
end $$;

create function synedrix.erase_inputs() returns trigger language plpgsql as $$
declare
  held uuid[] := array(select id from synedrix.attachments where holders @> array[new.id] order by id for update);
begin
  delete from synedrix.briefs where run_id = new.id;
  update synedrix.attachments set holders = array_remove(holders, new.id) where id = any(held);
  delete from synedrix.attachments where id = any(held) and holders = '{}';
  return null;
end $$;

-- This is a trigger so that an erasure by a format 1 replica removes them too.
create trigger erase_inputs after update of erased_at on synedrix.runs
for each row when (new.weight is not null) execute function synedrix.erase_inputs();
