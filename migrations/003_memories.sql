-- Long-term memory. The namespace, key and value are all in `body`; `id` and `scopes` are digests.
create table synedrix.memories (
  id text primary key,
  -- The digest of the tenant, agent and subject.
  owner text not null,
  -- One digest for each prefix of the namespace, the empty one included.
  scopes text[] not null,
  tenant text not null,
  subject_id text,
  -- The run that last wrote it.
  run_id uuid not null,
  created_at timestamptz not null default now(),
  updated_at timestamptz not null default now(),
  body bytea not null
);

create index memories_by_owner on synedrix.memories (owner, updated_at desc, id);
create index memories_by_run on synedrix.memories (run_id);
create index memories_by_subject on synedrix.memories (tenant, subject_id) where subject_id is not null;

-- The last good copy of each managed prompt, for when its source cannot be reached. `id` is a digest.
create table synedrix.prompt_copies (
  id text primary key,
  saved_at timestamptz not null default now(),
  body bytea not null
);
