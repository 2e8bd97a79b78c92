import type { ServerResponse } from "node:http";
import { Webhook } from "standardwebhooks";
import type { Approval } from "../../src/contract/envelope.ts";
import { listenOnLoopback, respond } from "../../test/support/loopback.ts";
import { scriptedModel } from "./model.ts";
import { type Stage, tryCounter } from "./stage.ts";
import { standInTools } from "./tools.ts";

const RATES = { error: 0.25, drop: 0.03, hang: 0.002 };
/** This keeps the wait for the last delivery short. */
const MAX_RECEIVER_ERRORS = 2;

function receivers(stage: Stage, webhookSecret: string, onApproval: (approval: Approval) => void) {
  const verifier = new Webhook(webhookSecret);
  const nextTry = tryCounter();
  return (response: ServerResponse, path: string, headers: Record<string, string>, text: string) => {
    try {
      verifier.verify(text, headers);
    } catch {
      stage.logbook.surprises.push(`a delivery to ${path} had a bad signature`);
      return respond(response, { status: 401 });
    }
    const body = JSON.parse(text);
    const run = body.invocation_id ?? body.data.invocation_id;
    const isCallback = path.startsWith("/callback");
    const attempt = nextTry(headers["webhook-id"]);
    const suffers = (fault: keyof typeof RATES) =>
      attempt <= MAX_RECEIVER_ERRORS && stage.fails(RATES[fault], run, path, attempt, fault);
    if (suffers("hang")) return;
    if (suffers("drop")) return void response.destroy();
    if (suffers("error")) {
      return respond(
        response,
        isCallback ? { status: 409, body: { message: "The execution is running already" } } : { status: 500 },
      );
    }
    if (isCallback) stage.logbook.of(run).callbacks.push(body);
    else if (body.type === "approval.requested") onApproval(body.data);
    else if (body.type === "approval.closed") stage.logbook.of(run).closedApprovals.add(body.data.approval_id);
    respond(response, {});
  };
}

/** Serves the model, the tools and the webhook receivers, each of which fails now and then. */
export async function startWorld(stage: Stage, webhookSecret: string, onApproval: (approval: Approval) => void) {
  const askedAt = new Map<string, number>();
  const model = scriptedModel(stage, askedAt);
  const tools = standInTools(stage, askedAt);
  const receive = receivers(stage, webhookSecret, onApproval);
  const server = await listenOnLoopback(({ url = "", headers }, response, text) => {
    if (url.startsWith("/v1")) return model(response, JSON.parse(text));
    if (url.startsWith("/tool/")) return tools.serve(response, url.slice("/tool/".length), headers, JSON.parse(text));
    return receive(response, url, headers as Record<string, string>, text);
  });
  return { url: server.url, close: server.close, finishBuilds: tools.finishBuilds };
}
