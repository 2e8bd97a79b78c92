alter table synedrix.deliveries
  -- When someone last asked for it to be sent again. Its time to give up counts from then.
  add column retried_at timestamptz,
  -- An attempt is under way until then. `due_at` alone does not tell that from a wait between attempts.
  add column leased_until timestamptz;

-- Every scrape of every replica reads these, so each holds only the rows that it counts.
create index approvals_pending on synedrix.approvals (created_at) where status = 'pending';
create index runs_parked on synedrix.runs (waiting) where status = 'running' and owner is null;
create index deliveries_failing on synedrix.deliveries (target, created_at)
where status = 'pending' and history -> -1 ->> 'error' is not null;
