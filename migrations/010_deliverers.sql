-- A format 1 replica would deliver a run's envelope without what format 2 adds, such as its receipt.
create function synedrix.skip_if_format_2() returns trigger language plpgsql as $$
begin
  return case when not exists (select from synedrix.runs where id = new.run_id and guard is not null) then new end;
end $$;

-- Every claim raises `attempts`. Only a format 1 replica's leaves `leased_until` as it is.
create trigger refuse_format_1_deliverers before update of attempts on synedrix.deliveries
for each row when (new.attempts > old.attempts and new.leased_until is not distinct from old.leased_until)
execute function synedrix.skip_if_format_2();
