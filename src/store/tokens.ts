import type { JsonObject } from "../contract/json.ts";
import { placeOf, type Store } from "./store.ts";

const MAX_ROWS_A_READ = 500;

/** Asks whichever replica has the run to relay its tokens for a while. */
export async function wantTokens({ database }: Store, runId: string, seconds: number): Promise<void> {
  await database.query(
    "update synedrix.runs set tokens_wanted_until = now() + $2 * interval '1 second' where id = $1 and ended_at is null",
    [runId, seconds],
  );
}

/** The same for many runs. It skips those that are being committed, since waiting for them could deadlock. */
export async function keepWantingTokens({ database }: Store, runIds: string[], seconds: number): Promise<void> {
  await database.query(
    `update synedrix.runs set tokens_wanted_until = now() + $2 * interval '1 second'
     where id = any(array(
       select id from synedrix.runs where id = any($1::uuid[]) and ended_at is null for no key update skip locked))`,
    [runIds, seconds],
  );
}

/** Gives the id of the row, unless the run has been erased. */
export async function writeTokens({ database, codec }: Store, runId: string, tokens: JsonObject[]) {
  const [row] = await database.query<{ id: number }>(
    `insert into synedrix.tokens (run_id, body)
     select id, $2 from synedrix.runs where id = $1 and erased_at is null for key share returning id`,
    [runId, codec.seal(JSON.stringify(tokens), placeOf.tokens(runId))],
  );
  return row?.id;
}

export async function readTokens<Token>({ database, codec }: Store, runId: string, afterId: number) {
  const rows = await database.query<{ id: number; body: Buffer }>(
    `select id, body from synedrix.tokens where run_id = $1 and id > $2 order by id limit ${MAX_ROWS_A_READ}`,
    [runId, afterId],
  );
  const tokens = rows.flatMap(({ body }): Token[] => JSON.parse(codec.open(body, placeOf.tokens(runId))));
  return { tokens, lastId: rows.at(-1)?.id ?? afterId };
}

export async function dropOldTokens({ database }: Store): Promise<void> {
  await database.query("delete from synedrix.tokens where created_at < now() - interval '1 minute'");
}
