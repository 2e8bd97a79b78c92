-- Format 1 is what a replica that knows only migrations 001 to 003 can run. Format 2 adds waiting, stops and rules.

alter table synedrix.runs
  -- Null for a run in format 1. Otherwise, every format 2 writer raises it along with the revision.
  add column guard integer,
  -- A parked run is `running` with no owner. It is queued when one of these stops is lifted, or at `wake_at`.
  add column stop_ids uuid[],
  add column wake_at timestamptz,
  -- The kinds of thing that it waited for when it was last parked.
  add column waiting text[],
  -- Signed in the commit that ends the run. It holds no content, so it is not sealed and erasure leaves it.
  add column receipt text;

create index runs_stopped on synedrix.runs (tenant) where stop_ids is not null;
create index runs_waking on synedrix.runs (wake_at) where wake_at is not null;
create index runs_awaiting on synedrix.runs (created_at) where status = 'awaiting_approval';

create function synedrix.skip_row() returns trigger language plpgsql as $$
begin
  return null;
end $$;

-- Every claim, sweep, cancellation and commit raises the revision. A format 1 writer leaves `guard` as it is, so for
-- that writer a run in format 2 is a row that its statement did not find.
create trigger refuse_format_1_writers before update of revision on synedrix.runs
for each row when (new.guard = old.guard) execute function synedrix.skip_row();

-- The need keeps the run out of a format 1 replica's claims, where it would use up their limit.
create function synedrix.with_format_2(needs text[]) returns text[] language sql immutable
return array_remove(needs, 'format:2') || 'format:2'::text;

-- A function that takes a lock and then reads needs a new snapshot for the read. The client answers this error by
-- sending the statement again as `read committed`.
create function synedrix.require_read_committed() returns void language plpgsql as $$
begin
  if current_setting('transaction_isolation') <> 'read committed' then
    raise serialization_failure using message = 'this statement needs the isolation level read committed';
  end if;
end $$;

-- Stops

create table synedrix.stops (
  id uuid primary key,
  tenant text not null,
  tool text,
  agent_id text,
  created_at timestamptz not null,
  lifted_at timestamptz,
  -- The reason, and who gave it.
  body bytea not null,
  lifted_by bytea
);

create index stops_by_time on synedrix.stops (tenant, created_at, id);
create index stops_in_force on synedrix.stops (tenant, created_at, id) where lifted_at is null;

-- The one row counts the changes to stops, so that a heartbeat can tell whether a replica's copy is current.
create table synedrix.stops_version (version bigint not null);
insert into synedrix.stops_version values (0);

-- A change to stops waits for the commits that have read them, and later commits wait for the change.
create function synedrix.lock_stops_to_change() returns void language plpgsql as $$
begin
  perform synedrix.require_read_committed();
  perform pg_advisory_xact_lock(hashtextextended('synedrix.stops', 0));
  update synedrix.stops_version set version = version + 1;
end $$;

create function synedrix.create_stop(
  stop uuid, of_tenant text, of_tool text, of_agent text, sealed bytea, max_in_force integer)
returns setof synedrix.stops language plpgsql as $$
begin
  perform synedrix.lock_stops_to_change();
  return query
    insert into synedrix.stops (id, tenant, tool, agent_id, created_at, body)
    select stop, of_tenant, of_tool, of_agent, date_trunc('milliseconds', clock_timestamp()), sealed
    where (select count(*) from synedrix.stops where tenant = of_tenant and lifted_at is null) < max_in_force
    returning *;
end $$;

-- Lifting a stop a second time changes nothing.
create function synedrix.lift_stop(stop uuid, of_tenant text, sealed bytea, with_jobs boolean)
returns setof synedrix.stops language plpgsql as $$
begin
  perform synedrix.lock_stops_to_change();
  update synedrix.stops set lifted_at = clock_timestamp(), lifted_by = sealed
  where id = stop and tenant = of_tenant and lifted_at is null;
  update synedrix.runs
  set status = 'queued', stop_ids = null, wake_at = null, revision = revision + 1, guard = guard + 1
  where id in (
    select id from synedrix.runs where tenant = of_tenant and stop_ids is not null and stop = any(stop_ids)
    order by id for no key update);
  if found and with_jobs then perform synedrix.wake('run', now()); end if;
  return query select * from synedrix.stops where id = stop and tenant = of_tenant;
end $$;

-- For each intent in order, the oldest stop that matches it, or null. The whole is null if no intent is stopped.
create function synedrix.stops_matching(of_tenant text, intents json) returns json language plpgsql as $$
begin
  return (
    select case when count(s.id) > 0 then json_agg(s order by i.position) end
    from rows from (json_to_recordset(intents) as (tool text, agent_ids text[]))
      with ordinality as i (tool, agent_ids, position)
    left join lateral (
      select id, tool, agent_id, encode(body, 'base64') as body from synedrix.stops
      where tenant = of_tenant and lifted_at is null
        and (tool is null or tool = i.tool) and (agent_id is null or agent_id = any(i.agent_ids))
      order by created_at, id limit 1) s on true);
end $$;

-- Usage and actions

-- Sums of model replies. Each reply is added to its millisecond, minute, hour and day, so that any period is the sum
-- of a few short ranges. A sum is null once any of its parts is unknown. No row names a run, so erasure leaves them.
create table synedrix.usage (
  tenant text not null,
  span_ms integer not null,
  -- The start of the span, in epoch milliseconds.
  at bigint not null,
  -- Each connection adds to rows of its own, so that no commit waits for another's.
  writer integer not null,
  model text not null,
  -- From the invoked agent down to the one that called the model.
  agent_ids text[] not null,
  model_calls bigint not null,
  input_tokens bigint,
  output_tokens bigint,
  counted_tokens bigint not null,
  cost_usd numeric,
  -- Budgets go by this, so that one reply with no price does not hide what the others cost.
  known_cost_usd numeric not null default 0,
  primary key (tenant, span_ms, at, writer, model, agent_ids)
);

create function synedrix.add_usage(replies json) returns void language plpgsql as $$
begin
  insert into synedrix.usage as u
  select r.tenant, span_ms, r.at - r.at % span_ms, pg_backend_pid(), r.model, r.agent_ids, count(*),
         case when every(r.input_tokens is not null) then sum(r.input_tokens) end,
         case when every(r.output_tokens is not null) then sum(r.output_tokens) end,
         sum(r.counted_tokens),
         case when every(r.cost_usd is not null) then sum(r.cost_usd) end,
         coalesce(sum(r.cost_usd), 0)
  from json_to_recordset(replies) as r (
         tenant text, at bigint, model text, agent_ids text[],
         input_tokens numeric, output_tokens numeric, counted_tokens numeric, cost_usd numeric),
       unnest(array[1, 60000, 3600000, 86400000]) as span_ms
  group by 1, 2, 3, 5, 6
  on conflict (tenant, span_ms, at, writer, model, agent_ids) do update
  set model_calls = u.model_calls + excluded.model_calls, input_tokens = u.input_tokens + excluded.input_tokens,
      output_tokens = u.output_tokens + excluded.output_tokens,
      counted_tokens = u.counted_tokens + excluded.counted_tokens, cost_usd = u.cost_usd + excluded.cost_usd,
      known_cost_usd = u.known_cost_usd + excluded.known_cost_usd;
end $$;

-- An index of the actions in the journal. Their arguments and approvers are content, and are read from there.
create table synedrix.actions (
  run_id uuid not null,
  -- A digest of the run's id and the call's, which gives pages a total order.
  id uuid not null,
  created_at timestamptz not null,
  call_id text not null,
  tenant text not null,
  tool text not null,
  agent_id text not null,
  subject_id text,
  status text not null,
  primary key (run_id, id)
);

create index actions_by_time on synedrix.actions (tenant, created_at, id);
create index actions_by_tool on synedrix.actions (tenant, tool, created_at, id);
create index actions_by_agent on synedrix.actions (tenant, agent_id, created_at, id);
create index actions_by_subject on synedrix.actions (tenant, subject_id, created_at, id) where subject_id is not null;
create index actions_by_status on synedrix.actions (tenant, status, created_at, id) where status <> 'succeeded';

create type synedrix.run_actions as (run_id uuid, tenant text, subject_id text, actions json);

-- It takes many runs' actions, because starting a statement costs more than writing a row. Without the setting, the
-- statement would be planned anew for each short array.
create function synedrix.index_actions(runs synedrix.run_actions[]) returns void language plpgsql
set plan_cache_mode = force_generic_plan as $$
begin
  insert into synedrix.actions
  select r.run_id, md5(r.run_id || a.call_id)::uuid, a.created_at, a.call_id, r.tenant, a.tool, a.agent_id, r.subject_id,
         a.status
  from unnest(runs) r,
       json_to_recordset(r.actions) as a (call_id text, created_at timestamptz, tool text, agent_id text, status text)
  on conflict (run_id, id) do update set status = excluded.status;
end $$;

create function synedrix.erase_actions() returns trigger language plpgsql as $$
begin
  delete from synedrix.actions where run_id = new.id;
  return null;
end $$;

-- This is a trigger so that an erasure by a format 1 replica removes them too.
create trigger erase_actions after update of erased_at on synedrix.runs
for each row execute function synedrix.erase_actions();

alter table synedrix.approvals
  add column agent_id text,
  add column tool text,
  add column escalates_at timestamptz,
  -- The groups whose members can decide it. It is null if every approver can.
  add column groups text[],
  -- Keyed digests of the people who cannot decide it, or have voted already.
  add column barred text[];
create index approvals_escalating on synedrix.approvals (escalates_at) where status = 'pending' and escalates_at is not null;
create index approvals_by_agent on synedrix.approvals (tenant, agent_id, created_at, id);
create index approvals_by_tool on synedrix.approvals (tenant, tool, created_at, id);

-- The commits of format 1 writers, whose usage and actions have yet to be read out of the journal.
create table synedrix.unindexed (
  run_id uuid not null,
  after_revision integer not null,
  last_revision integer not null,
  -- A replica that takes the row moves this on, so that a run that cannot be read holds up no other.
  due_at timestamptz not null default now()
);

insert into synedrix.unindexed select id, 0, revision from synedrix.runs where erased_at is null;
alter table synedrix.unindexed add primary key (run_id, last_revision);
create index unindexed_due on synedrix.unindexed (due_at);

-- Stores what was read out of each run's journal, unless the run has changed since. Usage is added only for the rows
-- of `unindexed` that this call deletes, so none is added twice.
create function synedrix.backfill(runs json) returns void language plpgsql as $$
declare
  b record;
  r record;
  part record;
  replies jsonb := '[]';
begin
  for b in
    select * from json_to_recordset(runs) as (id uuid, revision integer, parts json, actions json, approvals json)
    order by id
  loop
    select tenant, subject_id, erased_at into r from synedrix.runs
    where id = b.id and revision = b.revision for no key update skip locked;
    continue when not found;
    for part in select * from json_to_recordset(b.parts) as (last_revision integer, usage jsonb) loop
      delete from synedrix.unindexed where run_id = b.id and last_revision = part.last_revision;
      if found then replies := replies || part.usage; end if;
    end loop;
    continue when r.erased_at is not null;
    perform synedrix.index_actions(array[(b.id, r.tenant, r.subject_id, b.actions)::synedrix.run_actions]);
    update synedrix.approvals t set agent_id = a.agent_id, tool = a.tool
    from json_to_recordset(b.approvals) as a (id uuid, agent_id text, tool text) where t.id = a.id;
  end loop;
  perform synedrix.add_usage(replies::json);
end $$;

-- Commits

-- Commits for many runs in one statement, so that no lock outlives a frozen replica's last packet.
-- `content` holds each commit's sealed events and state, end to end. Sending a commit twice is harmless.
-- `reads_stops` must be true if any commit has an intent or parks its run.
-- A commit with a stopped intent stores nothing, and its outcome is the list that `stops_matching` gives.
create function synedrix.commit(commits json, content bytea, with_jobs boolean, writer_format integer, reads_stops boolean)
returns json language plpgsql as $$
declare
  c record;
  run record;
  outcome text;
  outcomes json[] := '{}';
  has_stops boolean := false;
  stopped json;
  replies json[] := '{}';
  actions synedrix.run_actions[] := '{}';
  queued integer;
  refused_tenant text;
  wakes_run boolean := false;
  wakes_deliverer boolean := false;
begin
  if reads_stops then
    -- This lock comes before any row's, as it does when a stop is lifted.
    perform pg_advisory_xact_lock_shared(hashtextextended('synedrix.stops', 0));
    if current_setting('transaction_isolation') <> 'read committed' then
      if writer_format > 1 then perform synedrix.require_read_committed(); end if;
      -- A format 1 writer cannot change its isolation. This fails if its snapshot has missed a change to stops.
      perform from synedrix.stops_version for share;
    end if;
    has_stops := exists (select from synedrix.stops where lifted_at is null);
  end if;

  for c in
    select * from json_to_recordset(commits) as (
      id uuid, revision integer, stamp integer, seq integer, head text, links text,
      at integer, events_length integer, state_length integer, callback_length integer,
      status text, owner uuid, progressed boolean, ended_at timestamptz, approvals json, deliveries json,
      receipt text, waiting text[],
      created_at timestamptz, tenant text, invocation_id text, request_digest text, correlation_id text,
      causation_id text, agent_id text, agent_version text, mode text, durability text, trace_id text,
      subject_id text, thread_id text, turn integer, parent_id uuid, needs text[], max_queued integer,
      format_2 boolean, stop_ids uuid[], wake_at timestamptz, intents json, usage json[], actions json, unlisted text[])
  loop
    outcome := 'committed';
    if has_stops then
      if c.intents is not null then
        stopped := synedrix.stops_matching((select tenant from synedrix.runs where id = c.id), c.intents);
        if stopped is not null then outcome := 'stopped'; end if;
      elsif writer_format = 1 and c.links like '%tool.started %' then
        -- This writer cannot say whose intent it is, nor wait. The run is queued for a replica that can.
        update synedrix.runs r
        set status = 'queued', owner = null, revision = c.revision, guard = 0, needs = synedrix.with_format_2(r.needs)
        where r.id = c.id and r.revision = c.revision - 1 and r.guard is null
          and exists (select from synedrix.stops s where s.tenant = r.tenant and s.lifted_at is null);
        if found then
          outcome := 'stale';
          wakes_run := true;
        end if;
      end if;
    end if;
    if c.stop_ids is not null then
      if not c.stop_ids <@ array(select id from synedrix.stops where id = any(c.stop_ids) and lifted_at is null) then
        c.status := 'queued';
        c.stop_ids := null;
        c.wake_at := null;
      end if;
    end if;

    if outcome <> 'committed' then
      null;
    elsif c.status is null and c.format_2 is null and writer_format > 1 then
      -- Most commits change no status, and this shorter statement starts sooner.
      update synedrix.runs r
      set revision = c.revision, seq = c.seq, head = c.head, guard = r.guard + 1,
          moves = case when c.progressed then 0 else r.moves end
      where r.id = c.id and r.revision = c.revision - 1
      returning false as has_callback, r.tenant, r.subject_id into run;
      if not found then outcome := 'stale'; end if;
    elsif c.revision > 1 then
      update synedrix.runs r
      set revision = c.revision, seq = c.seq, head = c.head, ended_at = c.ended_at,
          receipt = c.receipt, waiting = case when c.status is null then r.waiting else c.waiting end,
          status = coalesce(c.status, r.status),
          owner = case when c.status is null then r.owner else c.owner end,
          stop_ids = case when c.status is null then r.stop_ids else c.stop_ids end,
          wake_at = case when c.status is null then r.wake_at else c.wake_at end,
          moves = case when c.progressed then 0 else r.moves end,
          guard = case when writer_format = 1 then r.guard else coalesce(r.guard + 1, case when c.format_2 then 0 end) end,
          needs = case when c.format_2 then synedrix.with_format_2(r.needs) else r.needs end
      where r.id = c.id and r.revision = c.revision - 1
      returning r.callback is not null as has_callback, r.tenant, r.subject_id into run;
      if not found then outcome := 'stale'; end if;
    else
      if c.status = 'queued' then
        if queued is null then
          select count(*) into queued from (select from synedrix.runs where status = 'queued' limit c.max_queued) q;
        end if;
        if queued >= c.max_queued then
          if c.tenant = refused_tenant or not synedrix.has_queue_share(c.tenant, c.max_queued) then
            outcome := 'queue_full';
            refused_tenant := c.tenant;
          end if;
        end if;
      end if;
      if c.parent_id is not null then
        -- The lock keeps an erasure from missing the run that is about to depend on this one.
        perform from synedrix.runs where id = c.parent_id and erased_at is null for share;
        if not found then
          outcome := 'parent_erased';
        elsif writer_format = 1 then
          -- This writer would drop what a turn or fork inherits in format 2. Of the refusals that it knows, only this
          -- one tells its caller to send the same request again.
          perform from synedrix.runs where id = c.parent_id and guard is not null;
          if found then outcome := 'queue_full'; end if;
        end if;
      end if;
      if outcome = 'committed' then
        insert into synedrix.runs as r (
          id, revision, seq, head, status, owner, created_at, tenant, invocation_id, request_digest, correlation_id,
          causation_id, agent_id, agent_version, mode, durability, trace_id, subject_id, thread_id, turn, parent_id,
          stop_ids, wake_at, guard, needs, callback)
        values (
          c.id, 1, c.seq, c.head, c.status, c.owner, c.created_at, c.tenant, c.invocation_id, c.request_digest,
          c.correlation_id, c.causation_id, c.agent_id, c.agent_version, c.mode, c.durability, c.trace_id,
          c.subject_id, c.thread_id, c.turn, c.parent_id, c.stop_ids, c.wake_at, case when c.format_2 then 0 end,
          case when c.format_2 then synedrix.with_format_2(c.needs) else c.needs end,
          nullif(substring(content from c.at + c.events_length + c.state_length for c.callback_length), ''))
        on conflict do nothing
        returning r.callback is not null as has_callback, r.tenant, r.subject_id into run;
        if not found then outcome := 'taken';
        elsif c.status = 'queued' then queued := queued + 1;
        end if;
      end if;
    end if;

    if outcome = 'committed' then
      insert into synedrix.journal (run_id, revision, last_seq, stamp, links, head, events, state)
      values (c.id, c.revision, c.seq, c.stamp, c.links, c.head, substring(content from c.at for c.events_length),
              nullif(substring(content from c.at + c.events_length for c.state_length), ''));
      if writer_format = 1 then insert into synedrix.unindexed values (c.id, c.revision - 1, c.revision); end if;
      if c.usage is not null then replies := replies || c.usage; end if;
      if c.actions is not null then
        actions := actions || (c.id, run.tenant, run.subject_id, c.actions)::synedrix.run_actions;
      end if;
      if c.unlisted is not null then
        delete from synedrix.actions where run_id = c.id and call_id = any(c.unlisted);
      end if;
      if c.approvals is not null then
        insert into synedrix.approvals as t (
          id, run_id, tenant, status, created_at, expires_at, agent_id, tool, escalates_at, groups, barred)
        select a.id, c.id, run.tenant, a.status, a.created_at, a.expires_at, a.agent_id, a.tool, a.escalates_at,
               a.groups, a.barred
        from json_to_recordset(c.approvals) as a (
          id uuid, status text, created_at timestamptz, expires_at timestamptz, agent_id text, tool text,
          escalates_at timestamptz, groups text[], barred text[])
        on conflict (id) do update
        set status = excluded.status, escalates_at = excluded.escalates_at, groups = excluded.groups,
            barred = coalesce(excluded.barred, t.barred);
        if with_jobs then
          perform synedrix.wake('expiry', least(a.expires_at, a.escalates_at))
          from json_to_recordset(c.approvals) as a (status text, expires_at timestamptz, escalates_at timestamptz)
          where a.status = 'pending' and least(a.expires_at, a.escalates_at) is not null;
        end if;
      end if;
      if c.deliveries is not null then
        insert into synedrix.deliveries (id, run_id, seq, target, type)
        select gen_random_uuid(), c.id, d.seq, d.target, d.type
        from json_to_recordset(c.deliveries) as d (seq integer, target text, type text);
        wakes_deliverer := true;
      end if;
      if c.ended_at is not null and run.has_callback then
        insert into synedrix.deliveries (id, run_id, seq, target, type)
        values (gen_random_uuid(), c.id, c.seq, 'callback', 'invocation.ended');
        wakes_deliverer := true;
        outcome := 'committed_with_callback';
      end if;
      if c.status = 'queued' then
        wakes_run := true;
        if writer_format > 1 then outcome := 'committed_to_queue'; end if;
      end if;
    elsif exists (select from synedrix.journal j where j.run_id = c.id and j.revision = c.revision and j.stamp = c.stamp) then
      outcome := 'committed';
    end if;
    outcomes := array_append(outcomes, case when outcome = 'stopped' then stopped else to_json(outcome) end);
  end loop;

  if cardinality(actions) > 0 then perform synedrix.index_actions(actions); end if;
  if cardinality(replies) > 0 then perform synedrix.add_usage(to_json(replies)); end if;
  if with_jobs and wakes_run then perform synedrix.wake('run', now()); end if;
  if with_jobs and wakes_deliverer then perform synedrix.wake('delivery', now()); end if;
  return to_json(outcomes);
end $$;

-- Format 1 replicas call this one.
create or replace function synedrix.commit(commits json, content bytea, with_jobs boolean)
returns json language plpgsql as $$
begin
  return synedrix.commit(commits, content, with_jobs, 1, commits::text like '%tool.started %');
end $$;

-- Window totals

-- Keys that the runtime makes for itself. They are stored sealed, so that they outlive a change of encryption key.
create table synedrix.secrets (id text primary key, body bytea not null);

-- In `tallies`, format 1 keeps one total for a tool, under the tool's name. Format 2 keeps one for each counter, under
-- the tool's name, a space and the counter's digest. It copies what a counter with no `when` and no `per` adds to the
-- tool's own total, for format 1 replicas to see, and `is_copy` keeps it from counting that again.
alter table synedrix.tallies add column is_copy boolean not null default false;
create index tallies_by_entry on synedrix.tallies (entry);

create or replace function synedrix.tally(
  of_tenant text, of_tool text, new_entry text, new_amount double precision, window_ms bigint)
returns double precision language plpgsql as $$
declare
  span interval := window_ms * interval '1 millisecond';
begin
  perform pg_advisory_xact_lock(hashtext(of_tenant), hashtext(of_tool));
  insert into synedrix.tallies (tenant, tool, entry, amount, keep_until)
  values (of_tenant, of_tool, new_entry, new_amount, now() + span)
  on conflict (tenant, tool, entry) do update
  set amount = greatest(tallies.amount, excluded.amount), counted_at = now(), is_copy = false,
      keep_until = greatest(tallies.keep_until, excluded.keep_until);
  return (select sum(amount) from synedrix.tallies where tenant = of_tenant and tool = of_tool and counted_at > now() - span);
end $$;

-- Gives each counter's total with the call in it. The call is added unless this is a dry run or a total is over its
-- `deny_over`. The lock puts racing calls in an order, and the sums are decimal.
create function synedrix.add_to_windows(of_tenant text, of_tool text, call text, counters json, dry_run boolean)
returns json language plpgsql as $$
declare
  c record;
  part double precision;
  total numeric;
  totals numeric[] := '{}';
  additions synedrix.tallies[] := '{}';
  adds boolean := not dry_run;
begin
  perform synedrix.require_read_committed();
  perform pg_advisory_xact_lock(hashtext(of_tenant), hashtext(of_tool));
  for c in
    select of_tool || ' ' || digest as name, is_plain, amount, deny_over, window_ms * interval '1 millisecond' as span
    from json_to_recordset(counters) as (
      digest text, is_plain boolean, amount double precision, window_ms bigint, deny_over numeric)
  loop
    select greatest(max(amount), c.amount) into part from synedrix.tallies
    where tenant = of_tenant and entry = call and (tool = c.name or c.is_plain and tool = of_tool and not is_copy);
    select coalesce(sum(amount::numeric), 0) + part::numeric into total from (
      select max(amount) as amount from synedrix.tallies
      where tenant = of_tenant and tool in (c.name, case when c.is_plain then of_tool end) and not is_copy
        and counted_at > now() - c.span and entry <> call
      group by entry) others;
    -- The gate rounds to 15 digits, as this cast does. A call that it lets through must be added.
    total := total::double precision::numeric;
    totals := totals || total;
    if total > c.deny_over then adds := false; end if;
    additions := additions || (of_tenant, c.name, call, part, now(), now() + c.span, false)::synedrix.tallies;
    if c.is_plain then
      additions := additions || (of_tenant, of_tool, call, part, now(), now() + c.span, true)::synedrix.tallies;
    end if;
  end loop;
  if adds then
    insert into synedrix.tallies (tenant, tool, entry, amount, keep_until, is_copy)
    select tenant, tool, entry, max(amount), max(keep_until), is_copy from unnest(additions)
    group by tenant, tool, entry, is_copy
    on conflict (tenant, tool, entry) do update
    set amount = greatest(tallies.amount, excluded.amount), counted_at = now(), is_copy = excluded.is_copy,
        keep_until = greatest(tallies.keep_until, excluded.keep_until);
  end if;
  return to_json(totals);
end $$;
