import type { Json } from "../contract/json.ts";
import { placeOf, type Store } from "./store.ts";
import { toStored } from "./stored-text.ts";

export async function saveDefinitions({ database, codec }: Store, version: string, agentId: string, body: unknown) {
  await database.query(
    "insert into synedrix.definitions (version, agent_id, body) values ($1, $2, $3) on conflict do nothing",
    [version, toStored(agentId), codec.seal(JSON.stringify(body), placeOf.definitions(version))],
  );
}

export async function readDefinitions({ database, codec }: Store, version: string): Promise<Json | undefined> {
  const sql = "select body from synedrix.definitions where version = $1";
  const [row] = await database.query<{ body: Buffer }>(sql, [toStored(version)]);
  return row && JSON.parse(codec.open(row.body, placeOf.definitions(version)));
}
