import { type LoopbackOptions, listenOnLoopback, type PlainReply, parseOrUndefined, respond } from "./loopback.ts";

type Prompt = { name: string; type: string; prompt: unknown; labels: string[]; version: number };
type Langfuse = { baseUrl: string; publicKey: string; secretKey: string };

const authorizationOf = ({ publicKey, secretKey }: Omit<Langfuse, "baseUrl">) =>
  `Basic ${btoa(`${publicKey}:${secretKey}`)}`;

/** Stands in for Langfuse's prompt API. While `outage` is set, that is its answer. */
export async function startLangfusePrompts(options: LoopbackOptions = {}) {
  const keys = { publicKey: "pk-lf-test", secretKey: "sk-lf-test" };
  const prompts: Prompt[] = [];
  const state: { fetches: number; outage?: PlainReply | "silent" } = { fetches: 0 };
  const server = await listenOnLoopback(({ url = "", method, headers }, response, raw) => {
    if (method === "GET") state.fetches++;
    if (state.outage === "silent") return;
    if (state.outage) return respond(response, state.outage);
    if (headers.authorization !== authorizationOf(keys))
      return respond(response, { status: 401, body: { message: "Invalid credentials" } });
    respond(
      response,
      method === "POST" ? create(prompts, parseOrUndefined(raw)) : find(prompts, new URL(url, "http://localhost")),
    );
  }, options);
  return Object.assign(server, { state, langfuse: { baseUrl: server.url, ...keys } });
}

/** The project that TEST_LANGFUSE_URL and its keys name, if they do. */
export function realLangfuse(): Langfuse | undefined {
  const {
    TEST_LANGFUSE_URL: baseUrl,
    TEST_LANGFUSE_PUBLIC_KEY: publicKey = "",
    TEST_LANGFUSE_SECRET_KEY: secretKey = "",
  } = process.env;
  return baseUrl ? { baseUrl, publicKey, secretKey } : undefined;
}

/** Adds a version, as Langfuse's editor would. */
export async function publishPrompt(
  langfuse: Langfuse,
  name: string,
  prompt: string | object[],
  labels = ["production"],
) {
  const response = await fetch(`${langfuse.baseUrl}/api/public/v2/prompts`, {
    method: "POST",
    headers: { authorization: authorizationOf(langfuse), "content-type": "application/json" },
    body: JSON.stringify({ name, type: typeof prompt === "string" ? "text" : "chat", prompt, labels }),
  });
  if (!response.ok) throw new Error(`Langfuse refused the prompt: ${await response.text()}`);
}

function create(prompts: Prompt[], given: Omit<Prompt, "version">): PlainReply {
  const earlier = prompts.filter(({ name }) => name === given.name);
  for (const prompt of earlier) prompt.labels = prompt.labels.filter((label) => !given.labels.includes(label));
  prompts.push({ ...given, version: earlier.length + 1 });
  return { status: 201, body: prompts.at(-1) };
}

function find(prompts: Prompt[], { pathname, searchParams }: URL): PlainReply {
  const name = decodeURIComponent(/^\/api\/public\/v2\/prompts\/([^/]+)$/.exec(pathname)?.[1] ?? "");
  const [version, label] = [searchParams.get("version"), searchParams.get("label")];
  if (version && label) return { status: 400, body: { message: "Cannot specify both version and label" } };
  if (version && !/^\d+$/.test(version)) return { status: 400, body: { message: "Invalid request data" } };
  const found = prompts.find(
    (prompt) =>
      prompt.name === name &&
      (version ? prompt.version === Number(version) : prompt.labels.includes(label ?? "production")),
  );
  return found ? { body: { ...found, config: {}, tags: [] } } : { status: 404, body: { message: "Prompt not found" } };
}
