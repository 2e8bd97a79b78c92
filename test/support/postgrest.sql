-- The table that the supabase tool's tests read. Run this once in a project to test against the real Data API.
create table public.runtime_test_facts (id bigint primary key, team text, subject text, "order" text, secret text);
insert into public.runtime_test_facts values
  (1, 'red', 'boxes', 'first', 'hidden'),
  (2, 'red', 'a,b', 'second', 'hidden'),
  (3, 'red', 'say "hi" \ (now)', 'third', 'hidden'),
  (4, 'blue', 'boxes', 'fourth', 'hidden'),
  (5, 'red', 'x&team=eq.blue + 1', 'fifth', 'hidden'),
  (9007199254740993, 'green', 'large', 'sixth', 'hidden');
grant select on public.runtime_test_facts to public;
