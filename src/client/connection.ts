import type { Problem } from "../contract/envelope.ts";
import { parseExact, stringifyExact, travelsAsStored } from "../contract/exact-numbers.ts";
import { ConnectionError, RefusedError } from "./errors.ts";

const DEFAULT_URL = "http://127.0.0.1:8765";

export interface ClientOptions {
  /** Where the service is. The default is `http://127.0.0.1:8765`. */
  url?: string;
  apiKey?: string;
  fetch?: typeof fetch;
}

export interface RequestOptions {
  signal?: AbortSignal;
}

export interface Exchange extends RequestOptions {
  query?: object;
  body?: unknown;
  headers?: Record<string, string | undefined>;
}

/** Makes a path with every value encoded, so that an id stays one segment. */
export function path(parts: TemplateStringsArray, ...ids: string[]): string {
  // A URL parser would resolve these, encoded or not, and so ask for another route.
  const unfit = ids.find((id) => /^\.{0,2}$/.test(id));
  if (unfit !== undefined) throw new TypeError(`The id "${unfit}" cannot be put in a URL.`);
  return String.raw({ raw: parts }, ...ids.map(encodeURIComponent));
}

function baseOf(url: string): URL {
  const base = URL.canParse(url) ? new URL(url) : undefined;
  if (base && /^https?:$/.test(base.protocol) && !base.username && !base.password) return base;
  throw new TypeError(`The service's URL must be like ${DEFAULT_URL}, with no user or password.`);
}

function isProblem(body: unknown): body is Problem {
  const { code, detail, status } = Object(body);
  return typeof code === "string" && typeof detail === "string" && typeof status === "number";
}

export class Connection {
  readonly #root: string;
  readonly #authorization: string | undefined;
  readonly #fetch: typeof fetch;

  constructor({ url = DEFAULT_URL, apiKey, fetch: send = fetch }: ClientOptions) {
    const { origin, pathname } = baseOf(url);
    const key = apiKey?.trim();
    // The key is checked here because the error from `fetch` would quote it.
    if (key && !/^[!-~]+$/.test(key)) throw new TypeError("The API key must be ASCII with no spaces.");
    this.#root = origin + pathname.replace(/\/+$/, "");
    this.#authorization = key ? `Bearer ${key}` : undefined;
    this.#fetch = (input, init) => send(input, init);
  }

  /** Resolves only to a 2xx response. */
  async send(method: string, route: string, { query = {}, body, headers, signal }: Exchange = {}): Promise<Response> {
    const given = (members: object) =>
      Object.entries(members).flatMap(([name, value]): [string, string][] =>
        value === undefined ? [] : [[name, String(value)]],
      );
    const search = new URLSearchParams(given(query)).toString();
    const type = body === undefined ? undefined : "application/json";
    const request: RequestInit = {
      method,
      headers: given({ authorization: this.#authorization, "content-type": type, ...headers }),
      body: stringifyExact(body),
      redirect: "manual",
      signal,
    };
    const response = await this.guarded(this.#fetch(this.#root + route + (search && `?${search}`), request), signal);
    if (response.ok) return response;
    const problem = await this.#parse(response, signal);
    if (!isProblem(problem)) throw this.foreign(response);
    throw new RefusedError(problem, Number(response.headers.get("retry-after")) || undefined);
  }

  /** `member` is one that the answer always has, and that another server's JSON is unlikely to. */
  async json<Body>(method: string, route: string, member: NoInfer<keyof Body>, exchange: Exchange = {}): Promise<Body> {
    const response = await this.send(method, route, exchange);
    const body = await this.#parse(response, exchange.signal, travelsAsStored(route) ? JSON.parse : parseExact);
    if (!(member in Object(body))) throw this.foreign(response);
    return body as Body;
  }

  async text(route: string, { signal }: RequestOptions = {}): Promise<string> {
    return this.guarded((await this.send("GET", route, { signal })).text(), signal);
  }

  /** Turns a network error into a `ConnectionError`. */
  async guarded<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
    try {
      return await work;
    } catch (error) {
      signal?.throwIfAborted();
      const { code, message } = Object(Object(error).cause ?? error);
      throw new ConnectionError(`The service at ${this.#root} did not answer (${code ?? message}).`, { cause: error });
    }
  }

  foreign({ status }: Response): ConnectionError {
    return new ConnectionError(`${this.#root} answered with HTTP ${status}, but not as the agent runtime does.`);
  }

  async #parse(response: Response, signal: AbortSignal | undefined, parse = parseExact): Promise<unknown> {
    const text = await this.guarded(response.text(), signal);
    try {
      return parse(text);
    } catch {
      throw this.foreign(response);
    }
  }
}
