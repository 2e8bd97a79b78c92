import { describe, test } from "vitest";
import { ASYNC } from "../support/api.ts";
import { expectInView, hasBrowser } from "../support/browser.ts";
import { ACCEPTED, callBack, callbackTool, PUBLIC_URL, waitingFor } from "../support/callbacks.ts";
import { callsInTurn } from "../support/deployment.ts";
import { noticeOf, see, shareConsole } from "./rig.ts";

describe.skipIf(!hasBrowser)("tools that call back, in the console", { timeout: 180_000 }, () => {
  const { service, as, invoke, visit, review, signIn } = shareConsole({
    tools: { job: callbackTool("job"), late: callbackTool("late", { callback: { timeout_ms: 1 } }) },
    env: { PUBLIC_URL },
  });

  test("a run says whose callback it waits for, and a question that a callback closed says so", async () => {
    const page = await signIn("audit");
    service.tools.handle(() => ACCEPTED);
    service.model.script((request) => callsInTurn([[request.input]])(request));
    const { body } = await as("n8n").invoke({ input: "job", active_tool_set: ["job"] }, ASYNC);
    await waitingFor(1, as("n8n"), body);
    await visit(page, `runs/${body.invocation_id}`);
    await expectInView(noticeOf(page, /Waiting for job to call back with its result. It has until .*\d/));
    await callBack(service.api, service.tools.requests[0]);
    await page.locator(".timeline > li", { hasText: /Callback from job.*Succeeded/ }).waitFor();

    const inDoubt = await invoke({ input: "late", active_tool_set: ["late"] });
    await callBack(service.api, service.tools.requests[1]);
    await review(page, inDoubt);
    await see(page, "Closed: the tool called back");
  });
});
