import { type Content, jsonOf } from "../contract/chain.ts";
import { isJsonObject, type JsonObject } from "../contract/json.ts";
import type { Queryable } from "./database.ts";
import { isUuid } from "./pages.ts";
import { placeOf, type Store } from "./store.ts";

// What is stored beside the journal for a run with attachments or a large input.

export interface RunInputs {
  weight: number;
  listedWeight: number;
  /** The run whose attachments this one holds too. */
  heirOf?: string;
  attachments?: readonly { info: { id: string }; content: Buffer }[];
}

type EventContent = { data: JsonObject; detail?: JsonObject };

function withoutInputFields({ input: _input, untrusted_input: _untrusted, ...data }: JsonObject): JsonObject {
  return isJsonObject(data.from) ? { ...data, from: { ...data.from, state: {} } } : data;
}

/** An `invocation.accepted` without the input, or anything that was copied from an input or a result. */
export function withoutInputs<Event extends EventContent & { type: string }>(event: Event): Event {
  if (event.type !== "invocation.accepted") return event;
  const { trusted_inputs: _trusted, vouched: _vouched, thread_facts: _facts, unmasked, ...detail } = event.detail ?? {};
  return {
    ...event,
    data: withoutInputFields(event.data),
    detail: isJsonObject(unmasked) ? { ...detail, unmasked: withoutInputFields(unmasked) } : detail,
  };
}

/** The text of a journal row's `events`. */
export function eventsText(salt: string, events: readonly { data: Content; detail?: Content }[]): string {
  const texts = events.map(({ data, detail }) => `[${jsonOf(data)}${detail ? `,${jsonOf(detail)}` : ""}]`);
  return `[${[JSON.stringify(salt), ...texts].join(",")}]`;
}

type FirstEvents = readonly (EventContent & { type: string })[];

/** The call of `synedrix.store_inputs`, with its parameters numbered from after `taken`. */
function storeCall({ codec }: Store, runId: string, inputs: RunInputs, firstEvents: FirstEvents) {
  const { weight, listedWeight, heirOf = null, attachments = [] } = inputs;
  const brief = codec.seal(eventsText("", firstEvents.map(withoutInputs)), placeOf.brief(runId));
  const sealed: Buffer[] = [];
  let at = 1;
  const files = attachments.map(({ info: { id }, content }) => {
    const body = codec.sealBytes(content, placeOf.attachment(id));
    sealed.push(body);
    at += body.length;
    return { id, at: at - body.length, length: body.length };
  });
  const types = ["uuid", "integer", "integer", "bytea", "uuid", "text::json", "bytea"];
  return {
    sql: (taken: number) => `synedrix.store_inputs(${types.map((type, index) => `$${taken + index + 1}::${type}`)})`,
    parameters: [runId, weight, listedWeight, brief, heirOf, JSON.stringify(files), Buffer.concat(sealed)],
  };
}

/**
 * The way for a run's first commit, which adds the run's inputs to the same statement. It keeps off the
 * reserved connections, where megabytes would hold up other runs' commits.
 */
export function withInputsAdded(store: Store, runId: string, inputs: RunInputs, events: FirstEvents): Queryable {
  const call = storeCall(store, runId, inputs, events);
  // If the commit is refused there is no run, and the function stores nothing.
  return {
    query: (sql, parameters = []) =>
      store.database.query(`with done as materialized (${sql}) select *, ${call.sql(parameters.length)} from done`, [
        ...parameters,
        ...call.parameters,
      ]),
  };
}

/** For a run that a format 1 replica accepted. */
export async function storeInputs(store: Store, runId: string, inputs: RunInputs, events: FirstEvents): Promise<void> {
  const call = storeCall(store, runId, inputs, events);
  await store.database.query(`select ${call.sql(0)}`, call.parameters);
}

/** What is left of a replica's memory for heavy runs. An idle one takes a run of any weight. */
export type Room = { room: number; isIdle: boolean };

/**
 * Gives SQL for a claim: `mayFit` is about one run, and `fitsWithOthers` is about the row `chosen_id` of `chosen`. The
 * two parameters from `$first` on must be the members of a `Room`.
 */
export function claimByWeight(first: number): { mayFit: string; fitsWithOthers: string } {
  const [room, isIdle] = [`$${first}::bigint`, `$${first + 1}::boolean`];
  return {
    mayFit: `(weight is null or weight <= ${room} or ${isIdle})`,
    fitsWithOthers: `(weight is null or id in (
      select id from (
        select id, sum(weight) over oldest as total, row_number() over oldest as place from synedrix.runs
        where id = any(array(select chosen_id from chosen)) and weight is not null
        window oldest as (order by created_at, id)) heavy
      where total <= ${room} or place = 1))`,
  };
}

/** Gives undefined unless the run holds that attachment. */
export async function readAttachment(store: Store, runId: string, id: string): Promise<Buffer | undefined> {
  if (!isUuid(id)) return undefined;
  const [row] = await store.heavyReads(() =>
    store.database.query<{ id: string; body: Buffer }>(
      "select id, body from synedrix.attachments where id = $1 and $2::uuid = any(holders)",
      [id, runId],
    ),
  );
  return row && store.codec.openBytes(row.body, placeOf.attachment(row.id));
}
