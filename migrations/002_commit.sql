-- A job only wakes a replica. If it is lost, the sweep of the tables above finds the work.
create function synedrix.wake(kind text, due timestamptz) returns void language plpgsql as $$
begin
  perform synedrix_jobs.add_job('wake', json_build_object('kind', kind), run_at := due, max_attempts := 1);
end $$;

-- Commits for many runs in one statement, so that no lock outlives a frozen replica's last packet.
-- `content` holds each commit's sealed events and state, end to end. Sending a commit twice is harmless.
create function synedrix.commit(commits json, content bytea, with_jobs boolean) returns json language plpgsql as $$
declare
  c record;
  outcome text;
  outcomes text[] := '{}';
  has_callback boolean;
  queued integer;
  wakes_run boolean := false;
  wakes_courier boolean := false;
begin
  for c in
    select * from json_to_recordset(commits) as (
      id uuid, revision integer, stamp integer, seq integer, head text, links text,
      at integer, events_length integer, state_length integer, callback_length integer,
      status text, owner uuid, progressed boolean, ended_at timestamptz, approvals json, deliveries json,
      created_at timestamptz, tenant text, invocation_id text, request_digest text, correlation_id text,
      causation_id text, agent_id text, agent_version text, mode text, durability text, trace_id text,
      subject_id text, thread_id text, turn integer, parent_id uuid, needs text[], max_queued integer)
  loop
    outcome := 'committed';
    if c.revision > 1 then
      update synedrix.runs r
      set revision = c.revision, seq = c.seq, head = c.head, ended_at = c.ended_at,
          status = coalesce(c.status, r.status),
          owner = case when c.status is null then r.owner else c.owner end,
          moves = case when c.progressed then 0 else r.moves end
      where r.id = c.id and r.revision = c.revision - 1
      returning r.callback is not null into has_callback;
      if not found then outcome := 'stale'; end if;
    else
      if c.status = 'queued' then
        if queued is null then
          select count(*) into queued from (select from synedrix.runs where status = 'queued' limit c.max_queued) q;
        end if;
        if queued >= c.max_queued then outcome := 'queue_full'; end if;
      end if;
      if c.parent_id is not null then
        -- The lock keeps an erasure from missing the run that is about to depend on this one.
        perform from synedrix.runs where id = c.parent_id and erased_at is null for share;
        if not found then outcome := 'parent_erased'; end if;
      end if;
      if outcome = 'committed' then
        insert into synedrix.runs (
          id, revision, seq, head, status, owner, created_at, tenant, invocation_id, request_digest, correlation_id,
          causation_id, agent_id, agent_version, mode, durability, trace_id, subject_id, thread_id, turn, parent_id,
          needs, callback)
        values (
          c.id, 1, c.seq, c.head, c.status, c.owner, c.created_at, c.tenant, c.invocation_id, c.request_digest,
          c.correlation_id, c.causation_id, c.agent_id, c.agent_version, c.mode, c.durability, c.trace_id,
          c.subject_id, c.thread_id, c.turn, c.parent_id, c.needs,
          nullif(substring(content from c.at + c.events_length + c.state_length for c.callback_length), ''))
        on conflict do nothing;
        if not found then outcome := 'taken';
        elsif c.status = 'queued' then queued := queued + 1;
        end if;
      end if;
    end if;

    if outcome = 'committed' then
      insert into synedrix.journal (run_id, revision, last_seq, stamp, links, head, events, state)
      values (c.id, c.revision, c.seq, c.stamp, c.links, c.head, substring(content from c.at for c.events_length),
              nullif(substring(content from c.at + c.events_length for c.state_length), ''));
      if c.approvals is not null then
        insert into synedrix.approvals (id, run_id, tenant, status, created_at, expires_at)
        select a.id, c.id, r.tenant, a.status, a.created_at, a.expires_at
        from json_to_recordset(c.approvals) as a (id uuid, status text, created_at timestamptz, expires_at timestamptz),
             synedrix.runs r
        where r.id = c.id
        on conflict (id) do update set status = excluded.status;
        if with_jobs then
          perform synedrix.wake('expiry', a.expires_at)
          from json_to_recordset(c.approvals) as a (status text, expires_at timestamptz)
          where a.status = 'pending' and a.expires_at is not null;
        end if;
      end if;
      if c.deliveries is not null then
        insert into synedrix.deliveries (id, run_id, seq, target, type)
        select gen_random_uuid(), c.id, d.seq, d.target, d.type
        from json_to_recordset(c.deliveries) as d (seq integer, target text, type text);
        wakes_courier := true;
      end if;
      if c.ended_at is not null and has_callback then
        insert into synedrix.deliveries (id, run_id, seq, target, type)
        values (gen_random_uuid(), c.id, c.seq, 'callback', 'invocation.ended');
        wakes_courier := true;
        outcome := 'committed_with_callback';
      end if;
      wakes_run := wakes_run or coalesce(c.status = 'queued', false);
    elsif exists (select from synedrix.journal j where j.run_id = c.id and j.revision = c.revision and j.stamp = c.stamp) then
      outcome := 'committed';
    end if;
    outcomes := outcomes || outcome;
  end loop;

  if with_jobs and wakes_run then perform synedrix.wake('run', now()); end if;
  if with_jobs and wakes_courier then perform synedrix.wake('delivery', now()); end if;
  return to_json(outcomes);
end $$;

-- A run that has already ended owes the new address its envelope too.
create function synedrix.replace_callback(run uuid, sealed bytea) returns void language plpgsql as $$
declare
  r record;
begin
  update synedrix.runs set callback = sealed where id = run and erased_at is null returning seq, ended_at into r;
  if found and r.ended_at is not null then
    update synedrix.deliveries set status = 'withheld' where run_id = run and target = 'callback' and status = 'pending';
    insert into synedrix.deliveries (id, run_id, seq, target, type)
    values (gen_random_uuid(), run, r.seq, 'callback', 'invocation.ended');
  end if;
end $$;

-- Adds an entry, once, and gives the window's total with it. The lock puts racing calls in an order.
create function synedrix.tally(of_tenant text, of_tool text, new_entry text, new_amount double precision, window_ms bigint)
returns double precision language plpgsql as $$
declare
  span interval := window_ms * interval '1 millisecond';
begin
  perform pg_advisory_xact_lock(hashtext(of_tenant), hashtext(of_tool));
  insert into synedrix.tallies (tenant, tool, entry, amount, keep_until)
  values (of_tenant, of_tool, new_entry, new_amount, now() + span)
  on conflict (tenant, tool, entry) do update
  set amount = greatest(tallies.amount, excluded.amount), counted_at = now(), keep_until = excluded.keep_until;
  return (select sum(amount) from synedrix.tallies where tenant = of_tenant and tool = of_tool and counted_at > now() - span);
end $$;
