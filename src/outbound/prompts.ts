import { z } from "zod";
import { messageOf, Refusal } from "../contract/errors.ts";
import { type Json, parseJson } from "../contract/json.ts";
import { timeoutSignal } from "../contract/timeouts.ts";
import type { Mode } from "../contract/vocabulary.ts";
import { quote } from "../contract/wording.ts";
import type { PromptReference } from "../definitions/agent.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import type { Settings } from "../settings/settings.ts";
import { type HttpClient, OutboundError } from "./http.ts";

const FRESH_MS = 60_000;
/** After a failure Langfuse is left alone this long, so that not every run waits for its time-out. */
const RETRY_SECONDS = 5;
const FETCH_TIMEOUT_MS = 3000;
const MAX_PROMPT_BYTES = 1024 * 1024;

const MAX_NAMED_PARTS = 5;

const copySchema = z.object({
  text: z.string(),
  name: z.string(),
  version: z.number().int(),
  /** What the prompt asks for that a system message cannot give. */
  warning: z.string().optional(),
});
type Copy = z.infer<typeof copySchema>;

const replySchema = z.object({
  name: z.string(),
  version: z.number().int(),
  prompt: z.union([
    z.string(),
    z.array(z.object({ role: z.string(), content: z.string(), name: z.string() }).partial()),
  ]),
});

type ResolvedPrompt = Copy;

export interface Prompts {
  /** Rejects with a `Refusal` where Langfuse cannot give the prompt and there is no copy of it. */
  resolve(reference: PromptReference, mode: Mode): Promise<ResolvedPrompt>;
}

/** Where the last good copy of each prompt outlives the process. */
export interface PromptCopies {
  load(key: string): Promise<Json | undefined>;
  save(key: string, value: Json): Promise<void>;
}

export interface PromptsParts {
  langfuse: Settings["langfuse"];
  http: HttpClient;
  copies: PromptCopies;
}

/** One fetch, under way or over. It comes to the prompt, or to why there is none. */
interface Lookup {
  result: Promise<Copy | string>;
  expiresAt: number;
}

export function createPrompts(parts: PromptsParts): Prompts {
  // All three are bounded by the references in the registry.
  const lookups = new Map<string, Lookup>();
  const lastGood = new Map<string, Copy>();
  const unsaved = new Set<string>();

  /** Saved after every fetch, changed or not: another replica may have stored another version since. */
  async function keep(key: string, copy: Copy): Promise<void> {
    lastGood.set(key, copy);
    unsaved.add(key);
    // The run has its prompt either way, and the next fetch tries to save it again.
    await parts.copies.save(key, copy).then(
      () => unsaved.delete(key),
      () => undefined,
    );
  }

  /** The stored copy is the latest that any replica fetched, unless this one could not store its own. */
  async function recall(key: string): Promise<void> {
    if (unsaved.has(key)) return;
    const own = lastGood.get(key);
    const stored = copySchema.safeParse(await parts.copies.load(key).catch(() => undefined));
    if (stored.success && lastGood.get(key) === own) lastGood.set(key, stored.data);
  }

  function lookUp(key: string, reference: PromptReference, localOnly: boolean): Promise<Copy | string> {
    // Apart, so that an air-gapped run neither joins a fetch that leaves the network nor fails another's.
    const lookupKey = `${localOnly} ${key}`;
    const current = lookups.get(lookupKey);
    if (current && Date.now() < current.expiresAt) return current.result;
    const lookup: Lookup = {
      expiresAt: Number.POSITIVE_INFINITY,
      result: fetchPrompt(parts, reference, localOnly).then(async (result) => {
        lookup.expiresAt = Date.now() + (typeof result === "string" ? RETRY_SECONDS * 1000 : FRESH_MS);
        await (typeof result === "string" ? recall(key) : keep(key, result));
        return result;
      }),
    };
    lookups.set(lookupKey, lookup);
    return lookup.result;
  }

  return {
    async resolve(reference, mode) {
      const key = pathOf(reference);
      const result = await lookUp(key, reference, everythingMustBeLocal(mode));
      if (typeof result !== "string") return result;
      const copy = lastGood.get(key);
      const subject = `The prompt "${reference.langfuse}"`;
      if (copy) {
        const stale = `${subject} is the last good copy, version ${copy.version}. ${result}`;
        return { ...copy, warning: copy.warning ? `${stale} ${copy.warning}` : stale };
      }
      throw new Refusal("unavailable", `${subject} could not be fetched, and there is no copy of it. ${result}`, {
        retryAfterSeconds: RETRY_SECONDS,
      });
    },
  };
}

function pathOf({ langfuse: name, label = "production", version }: PromptReference): string {
  const query = new URLSearchParams(version === undefined ? { label } : { version: String(version) });
  return `${encodeURIComponent(name)}?${query}`;
}

/** The prompt, or else the cause and its hint. It never rejects. */
async function fetchPrompt(
  parts: PromptsParts,
  reference: PromptReference,
  localOnly: boolean,
): Promise<Copy | string> {
  const { langfuse, http } = parts;
  if (!langfuse) return "Langfuse is not set up: set LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.";
  const signal = timeoutSignal(FETCH_TIMEOUT_MS);
  const credentials = Buffer.from(`${langfuse.publicKey}:${langfuse.secretKey}`).toString("base64");
  try {
    const response = await http.request({
      url: `${langfuse.baseUrl.replace(/\/+$/, "")}/api/public/v2/prompts/${pathOf(reference)}`,
      method: "GET",
      headers: { authorization: `Basic ${credentials}`, accept: "application/json" },
      localOnly,
      signal,
    });
    const { text, truncated } = await response.text(MAX_PROMPT_BYTES);
    if (response.status !== 200) return `Langfuse answered HTTP ${response.status}: ${hintFor(response.status)}.`;
    return truncated ? `Langfuse sent over ${MAX_PROMPT_BYTES} bytes: shorten the prompt.` : copyIn(text);
  } catch (error) {
    if (error instanceof OutboundError && error.kind === "blocked") {
      return `The mode withholds Langfuse, as ${error.host} is not local: add it to LOCAL_HOSTS, or put the prompt in the registry.`;
    }
    const cause = signal.aborted ? `no answer within ${FETCH_TIMEOUT_MS} ms` : messageOf(error);
    return `Langfuse could not be reached (${cause}): check that it is running at LANGFUSE_BASE_URL.`;
  }
}

function hintFor(status: number): string {
  if (status === 401 || status === 403) return "check LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY";
  if (status === 404) return "check that the project has a prompt of this name, with this label or version";
  return status >= 500 || status === 429 ? "check its health" : "check LANGFUSE_BASE_URL";
}

function copyIn(body: string): Copy | string {
  const reply = replySchema.safeParse(parseJson(body));
  if (!reply.success) return "Langfuse's answer was not a prompt: check LANGFUSE_BASE_URL.";
  const { name, version, prompt } = reply.data;
  // A chat prompt becomes one system message. Its placeholders have no content.
  const text = typeof prompt === "string" ? prompt : prompt.flatMap(({ content }) => content ?? []).join("\n\n");
  const messages = typeof prompt === "string" ? [] : prompt;
  const variables = [...text.matchAll(/\{\{\s*(\w{1,64})\s*\}\}/g)].map(([, variable = ""]) => variable);
  const roles = messages.flatMap(({ role }) => (role && !/^(system|developer)$/i.test(role) ? [role] : []));
  const placeholders = messages.flatMap((message) => (message.content === undefined ? [message.name ?? ""] : []));
  const losses = [
    ...named("variables that are not filled in", variables),
    ...named("messages whose role is dropped", roles),
    ...named("placeholders that are left out", placeholders),
  ];
  if (losses.length === 0) return { text, name, version };
  const warning =
    `The prompt ${quote(name)}, version ${version}, is sent as one system message, and has ${losses.join("; ")}. ` +
    "Make it plain instructions, and pass the rest as the invocation's input.";
  return { text, name, version, warning };
}

function named(kind: string, names: string[]): string[] {
  const distinct = [...new Set(names)];
  const shown = distinct.slice(0, MAX_NAMED_PARTS).map(quote).join(", ");
  return shown ? [`${kind} (${shown}${distinct.length > MAX_NAMED_PARTS ? ", …" : ""})`] : [];
}
