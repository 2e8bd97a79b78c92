import { startToolServer, type ToolReply, type ToolRequest } from "./tool-server.ts";

export const POLICY_TOKEN = "policy-token-0123456789abcdef";
const PATH = "/access/v1/evaluation";

type Evaluation = ToolRequest["body"];
type Policy = (evaluation: Evaluation) => ToolReply | Promise<ToolReply>;

export const allow = (context?: object): ToolReply => ({ body: { decision: true, context } });
export const deny = (context?: object): ToolReply => ({ body: { decision: false, context } });

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isEntity(value: unknown, ...required: string[]): boolean {
  if (!isObject(value) || !(value.properties === undefined || isObject(value.properties))) return false;
  return required.every((key) => typeof value[key] === "string");
}

/** The status with which an AuthZEN 1.0 server turns the request away, if it does. */
function refusalOf({ method, path, headers, body }: ToolRequest): number | undefined {
  if (path !== PATH) return 404;
  if (method !== "POST") return 405;
  if (headers.authorization !== `Bearer ${POLICY_TOKEN}`) return 401;
  if (!headers["content-type"]?.startsWith("application/json") || !isObject(body)) return 400;
  const isWhole =
    isEntity(body.subject, "type", "id") && isEntity(body.action, "name") && isEntity(body.resource, "type", "id");
  return isWhole && (body.context === undefined || isObject(body.context)) ? undefined : 400;
}

/** Stands in for an OpenID AuthZEN policy server. It allows everything until it is given a policy. */
export async function startPolicyServer() {
  let policy: Policy = () => allow();
  const evaluations: Evaluation[] = [];
  const server = await startToolServer((request) => {
    const status = refusalOf(request);
    if (status) return { status, body: "The request is refused." };
    evaluations.push(request.body);
    return policy(request.body);
  });
  return {
    env: { POLICY_URL: server.url + PATH, POLICY_TOKEN },
    /** These are the requests that it did not turn away. */
    evaluations,
    answer(next: Policy) {
      policy = next;
    },
    close: server.close,
  };
}
