-- Gives the rows of `synedrix.actions` for one commit, to `index_actions` and to `append`. The planner puts this query
-- in the place of the call, so sharing it costs nothing.
create function synedrix.action_rows(run uuid, of_tenant text, of_subject text, actions json)
returns table (
  run_id uuid, id uuid, created_at timestamptz, call_id text, tenant text, tool text, agent_id text, subject_id text,
  status text)
language sql stable as $$
  select run, md5(run::text || a.call_id)::uuid, a.created_at, a.call_id, of_tenant, a.tool, a.agent_id, of_subject,
         a.status
  from json_to_recordset(actions) as a (call_id text, created_at timestamptz, tool text, agent_id text, status text)
$$;

create or replace function synedrix.index_actions(runs synedrix.run_actions[]) returns void language plpgsql
set plan_cache_mode = force_generic_plan as $$
begin
  insert into synedrix.actions
  select a.* from unnest(runs) r, synedrix.action_rows(r.run_id, r.tenant, r.subject_id, r.actions) a
  on conflict (run_id, id) do update set status = excluded.status;
end $$;

-- Stores one commit that only adds to its run's journal, usage and actions. A lone run waits for each of its commits,
-- and this takes less time than `synedrix.commit`, whose work for a batch is the same for a batch of one.
-- It gives false, having stored nothing, if the run has moved on or an intent is stopped. The writer then sends the
-- commit to `synedrix.commit`, which stores it, recognises it as stored already, or says why it is refused.
create function synedrix.append(
  run uuid, new_revision integer, new_stamp integer, new_seq integer, new_head text, new_links text,
  new_events bytea, new_state bytea, progressed boolean, intents json, replies json, actions json)
returns boolean language plpgsql as $$
declare
  of_tenant text;
  of_subject text;
begin
  if intents is not null then
    -- This lock comes before the run's, as it does when a stop is lifted.
    perform pg_advisory_xact_lock_shared(hashtextextended('synedrix.stops', 0)), synedrix.require_read_committed();
    if exists (select from synedrix.stops where lifted_at is null) then
      if synedrix.stops_matching((select tenant from synedrix.runs where id = run), intents) is not null then
        return false;
      end if;
    end if;
  end if;

  update synedrix.runs
  set revision = new_revision, seq = new_seq, head = new_head, guard = guard + 1,
      moves = case when progressed then 0 else moves end
  where id = run and revision = new_revision - 1
  returning tenant, subject_id into of_tenant, of_subject;
  if not found then return false; end if;

  insert into synedrix.journal (run_id, revision, last_seq, stamp, links, head, events, state)
  values (run, new_revision, new_seq, new_stamp, new_links, new_head, new_events, new_state);
  if actions is not null then
    insert into synedrix.actions select * from synedrix.action_rows(run, of_tenant, of_subject, actions)
    on conflict (run_id, id) do update set status = excluded.status;
  end if;
  if replies is not null then perform synedrix.add_usage(replies); end if;
  return true;
end $$;
