-- Columns that hold a caller's id hold it escaped, since `text` takes neither NUL nor half a surrogate pair.
-- Every `bytea` of content is sealed by the content codec.

create table synedrix.replicas (
  id uuid primary key,
  seen_at timestamptz not null default now(),
  timeout_ms integer not null,
  -- The agents and graph files that it has loaded.
  offers text[] not null
);

create table synedrix.definitions (
  version text primary key,
  agent_id text not null,
  body bytea not null
);

create table synedrix.runs (
  id uuid primary key,
  -- Rises with every commit and every change of owner. A write names the one it saw, which is the fence.
  revision integer not null,
  seq integer not null,
  head text not null,
  status text not null,
  owner uuid,
  -- Changes of owner since the run last made progress.
  moves integer not null default 0,
  created_at timestamptz not null,
  ended_at timestamptz,
  erased_at timestamptz,
  tokens_wanted_until timestamptz,
  tenant text not null,
  invocation_id text not null,
  request_digest text not null,
  correlation_id text not null,
  causation_id text,
  agent_id text not null,
  agent_version text not null,
  mode text not null,
  durability text not null,
  trace_id text not null,
  subject_id text,
  thread_id text,
  turn integer,
  -- The run that this one forks, or the turn before it.
  parent_id uuid,
  -- What a replica must offer to run it.
  needs text[] not null,
  callback bytea,
  unique (tenant, invocation_id)
) with (fillfactor = 80);

create unique index runs_by_thread on synedrix.runs (tenant, thread_id, turn) where thread_id is not null;
create index runs_by_time on synedrix.runs (tenant, created_at, id);
create index runs_by_status on synedrix.runs (tenant, status, created_at, id);
create index runs_by_agent on synedrix.runs (tenant, agent_id, created_at, id);
create index runs_by_correlation on synedrix.runs (tenant, correlation_id);
create index runs_by_subject on synedrix.runs (tenant, subject_id) where subject_id is not null;
create index runs_by_parent on synedrix.runs (parent_id) where parent_id is not null;
create index runs_queued on synedrix.runs (created_at) where status = 'queued';
create index runs_running on synedrix.runs (owner) where status = 'running';
create index runs_retained on synedrix.runs (ended_at) where ended_at is not null and erased_at is null;

-- One row for each commit of a run. Erasure empties `events` and `state` and leaves the chain.
create table synedrix.journal (
  run_id uuid not null,
  revision integer not null,
  last_seq integer not null,
  -- Tells a writer whose reply was lost that the commit was its own.
  stamp integer not null,
  -- The type, time and salted digest of each event, and the chain's hash after the last.
  links text not null,
  head text not null,
  events bytea,
  -- Checkpoints, pending writes, and the values that they and the events point to.
  state bytea,
  primary key (run_id, revision)
);

-- An index of the approvals in the journal.
create table synedrix.approvals (
  id uuid primary key,
  run_id uuid not null,
  tenant text not null,
  status text not null,
  created_at timestamptz not null,
  expires_at timestamptz
);

create index approvals_by_status on synedrix.approvals (tenant, status, created_at, id);
create index approvals_by_time on synedrix.approvals (tenant, created_at, id);
create index approvals_by_run on synedrix.approvals (run_id);
create index approvals_expiring on synedrix.approvals (expires_at) where status = 'pending' and expires_at is not null;

-- The body is not here: it is read from the journal, at `seq`, for each attempt.
create table synedrix.deliveries (
  id uuid primary key,
  run_id uuid not null,
  seq integer not null,
  target text not null check (target in ('hitl_gateway', 'events', 'callback')),
  type text not null,
  status text not null default 'pending' check (status in ('pending', 'delivered', 'failed', 'withheld')),
  attempts integer not null default 0,
  history jsonb not null default '[]',
  created_at timestamptz not null default now(),
  due_at timestamptz not null default now()
);

create index deliveries_by_run on synedrix.deliveries (run_id);
create index deliveries_due on synedrix.deliveries (target, due_at) where status = 'pending';

-- What calls have added to an approval rule that counts over a window.
create table synedrix.tallies (
  tenant text not null,
  tool text not null,
  entry text not null,
  amount double precision not null,
  counted_at timestamptz not null default now(),
  keep_until timestamptz not null,
  primary key (tenant, tool, entry)
);

create index tallies_by_time on synedrix.tallies (tenant, tool, counted_at);
create index tallies_expiring on synedrix.tallies (keep_until);

-- Carries streamed tokens to readers on other replicas. Rows last a minute.
create unlogged table synedrix.tokens (
  id bigint generated always as identity,
  run_id uuid not null,
  created_at timestamptz not null default now(),
  body bytea not null,
  primary key (run_id, id)
);
