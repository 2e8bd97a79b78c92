import { randomBytes } from "node:crypto";
import { placeOf, type Store } from "./store.ts";

const SECRET_BYTES = 32;

/** A random key that all replicas share. Whoever needs it first makes it. */
export async function sharedSecret({ database, codec, secrets }: Store, id: string): Promise<string> {
  const known = secrets.get(id);
  if (known !== undefined) return known;
  const [row] = await database.query<{ body: Buffer }>(
    `insert into synedrix.secrets (id, body) values ($1, $2)
     on conflict (id) do update set body = secrets.body returning body`,
    [id, codec.seal(randomBytes(SECRET_BYTES).toString("hex"), placeOf.secret(id))],
  );
  if (!row) throw new Error(`the secret ${id} was not stored`);
  const secret = codec.open(row.body, placeOf.secret(id));
  secrets.set(id, secret);
  return secret;
}
