import { messageOf } from "../contract/errors.ts";
import { canonicalJson } from "../contract/json.ts";
import type { OAuth2 } from "../definitions/tool.ts";
import { type Grant, requestToken } from "../outbound/client-credentials.ts";
import { type HttpClient, OutboundError } from "../outbound/http.ts";
import { everythingMustBeLocal } from "../policy/modes.ts";
import { unlessAborted } from "./attempt.ts";
import { Unauthorized } from "./http-service.ts";
import { ToolError } from "./outcome.ts";
import type { ToolContext } from "./tool.ts";

/** A token is renewed this long before it expires, or at half its life if that is later. */
const RENEW_EARLY_MS = 30_000;
/** A token that was replaced may still be good, and a tool may still echo it. */
const MAX_MASKED_PER_CLIENT = 8;

/** Runs `work` with a token in its context's headers, and once more with a new one if it is answered 401. */
export type Authorize = <Context extends ToolContext, Result>(
  context: Context,
  work: (authorized: Context) => Promise<Result>,
) => Promise<Result>;

interface Token {
  value: string;
  renewAt: number;
  callsInFlight: number;
}

/** The tokens of one OAuth2 client, oldest first. */
class Client {
  tokens: Token[] = [];
  readonly #request: () => Promise<Grant>;
  readonly #onChange: () => void;
  #renewal: Promise<Token> | undefined;

  constructor(request: () => Promise<Grant>, onChange: () => void) {
    this.#request = request;
    this.#onChange = onChange;
  }

  /** Callers that come at once share one request, which therefore heeds no one caller's signal. */
  async current(): Promise<Token> {
    const latest = this.tokens.at(-1);
    if (latest && Date.now() < latest.renewAt) return latest;
    this.#renewal ??= this.#renew().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  async #renew(): Promise<Token> {
    const askedAt = Date.now();
    const { token: value, lifetimeMs = Number.POSITIVE_INFINITY } = await this.#request();
    const token = { value, renewAt: askedAt + Math.max(lifetimeMs - RENEW_EARLY_MS, lifetimeMs / 2), callsInFlight: 0 };
    this.tokens = [...this.tokens, token].filter(
      ({ callsInFlight }, index, all) => callsInFlight > 0 || index >= all.length - MAX_MASKED_PER_CLIENT,
    );
    this.#onChange();
    return token;
  }
}

/** The access tokens of a process. They are held only in memory, and tools with the same `auth` share one. */
export class AccessTokens {
  readonly #http: HttpClient;
  readonly #onChange: (secrets: string[]) => void;
  readonly #clients = new Map<string, Client>();

  /** `onChange` is called before a new token is first sent, so that it is masked in whatever comes back. */
  constructor(http: HttpClient, onChange: (secrets: string[]) => void = () => {}) {
    this.#http = http;
    this.#onChange = onChange;
  }

  get secrets(): string[] {
    return [...this.#clients.values()].flatMap(({ tokens }) => tokens.map(({ value }) => value));
  }

  authorizer(tool: string, settings: OAuth2 | undefined): Authorize {
    if (!settings) return (context, work) => work(context);
    return async (context, work) => {
      const client = this.#clientOf(settings, everythingMustBeLocal(context.mode));
      for (let isRepeat = false; ; isRepeat = true) {
        const token = await unlessAborted(client.current(), context.signal).catch((error) => {
          throw withoutToken(tool, error, context.signal);
        });
        token.callsInFlight++;
        try {
          return await work({ ...context, headers: { ...context.headers, authorization: `Bearer ${token.value}` } });
        } catch (error) {
          if (isRepeat || !(error instanceof Unauthorized)) throw error;
          token.renewAt = 0;
        } finally {
          token.callsInFlight--;
        }
      }
    };
  }

  /** A `fetch` for a connection that outlives its calls. It sends the latest token, which `Authorize` keeps fresh. */
  fetchFor(settings: OAuth2, localOnly: boolean): typeof fetch {
    const [client, send] = [this.#clientOf(settings, localOnly), this.#http.fetchFor(localOnly)];
    return (input, init) => {
      const headers = new Headers(init?.headers);
      const token = client.tokens.at(-1);
      if (token) headers.set("authorization", `Bearer ${token.value}`);
      return send(input, { ...init, headers });
    };
  }

  /** An air-gapped run gets no token that came from outside, so it behaves the same whatever ran before it. */
  #clientOf(settings: OAuth2, localOnly: boolean): Client {
    const key = canonicalJson([settings, localOnly]);
    const client =
      this.#clients.get(key) ??
      new Client(
        () => requestToken(this.#http, settings, localOnly),
        () => this.#onChange(this.secrets),
      );
    this.#clients.set(key, client);
    return client;
  }
}

/** Whatever kept the token away, the tool has not acted: the call fails, and its outcome is never unknown. */
function withoutToken(tool: string, error: unknown, signal: AbortSignal): unknown {
  if (error instanceof OutboundError && error.kind === "blocked") return error;
  const cause = signal.aborted ? "it had not answered when the call timed out or was stopped" : messageOf(error);
  return new ToolError(
    "failed",
    `The tool "${tool}" was not called, because its token server gave no token: ${cause}.`,
  );
}
