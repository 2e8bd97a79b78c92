/**
 * Gives the common table expressions that choose and lock up to `count` queued runs, as `chosen (chosen_id)`. Both
 * arguments are SQL, and `isEligible` is about the run `r`.
 *
 * Tenants get equal parts of `count`, each its oldest runs, starting with the tenant that was served longest ago. What a
 * tenant cannot use goes to any other, so that a short claim still means an empty queue. The last `limit` cuts nothing: it
 * tells the planner that the rows are few.
 */
export function chooseInTurn(isEligible: string, count: string): string {
  const isClaimable = `r.status = 'queued' and (${isEligible})`;
  return `
    due as materialized (
      select tenant, row_number() over (order by turn nulls first, oldest) as place
      from synedrix.queued_tenants q left join synedrix.queue_turns using (tenant), lateral (
        select created_at as oldest from synedrix.runs r where r.tenant = q.tenant and ${isClaimable}
        order by created_at limit 1) head
      order by place limit ${count}),
    shared as materialized (
      select part.* from due, (select count(*) as tenants from due) n, lateral (
        select id, tenant from synedrix.runs r where r.tenant = due.tenant and ${isClaimable}
        order by created_at limit (${count} + tenants - place) / tenants for update skip locked) part),
    spare as materialized (
      select id, tenant from synedrix.runs r where ${isClaimable} and id <> all(array(select id from shared))
      order by tenant, created_at limit ${count} - (select count(*) from shared) for update skip locked),
    chosen (chosen_id, chosen_tenant) as (table shared union all table spare limit ${count}),
    served as (
      insert into synedrix.queue_turns (tenant) select distinct chosen_tenant from chosen order by 1
      on conflict (tenant) do update set turn = excluded.turn)`;
}
