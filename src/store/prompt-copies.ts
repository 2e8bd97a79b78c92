import { digestOf, type Json } from "../contract/json.ts";
import type { Codec } from "./codec.ts";
import type { Queryable } from "./database.ts";

export interface PromptCopies {
  load(key: string): Promise<Json | undefined>;
  save(key: string, value: Json): Promise<void>;
}

export function promptCopyPlace(id: string): string {
  return `prompt_copies/${id}`;
}

export function promptCopies(database: Queryable, codec: Codec): PromptCopies {
  return {
    async load(key) {
      const id = digestOf(key);
      const [row] = await database.query<{ body: Buffer }>("select body from synedrix.prompt_copies where id = $1", [
        id,
      ]);
      return row && JSON.parse(codec.open(row.body, promptCopyPlace(id)));
    },
    async save(key, value) {
      const id = digestOf(key);
      await database.query(
        `insert into synedrix.prompt_copies (id, body) values ($1, $2)
         on conflict (id) do update set body = excluded.body, saved_at = now()`,
        [id, codec.seal(JSON.stringify(value), promptCopyPlace(id))],
      );
    },
  };
}
