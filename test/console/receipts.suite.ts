import { describe, expect, test } from "vitest";
import { checkScreen, hasBrowser } from "../support/browser.ts";
import { eventually } from "../support/store.ts";
import { button, noticeOf, see, shareConsole } from "./rig.ts";

describe.skipIf(!hasBrowser)("receipts and deliveries in the console", { timeout: 180_000 }, () => {
  const { service, as, invoke, visit, signIn } = shareConsole({
    env: ({ TOOL_URL }) => ({
      CALLBACK_ALLOWED_ORIGINS: TOOL_URL,
      SIGNING_KEYS: `s1:${Buffer.alloc(32, 1).toString("base64")}`,
    }),
  });

  test("an auditor sees the receipt and a failed callback, which an invoker sends again", async () => {
    service.tools.handle(() => ({ status: 410 }));
    const run = await invoke({ callback_url: `${service.tools.url}/wait` });
    const delivery = async () => (await as("n8n").read(run, "/deliveries")).items[0];
    await eventually(async () => expect((await delivery()).status).toBe("failed"));
    const path = `runs/${run.invocation_id}?tab=deliveries`;

    const audit = await signIn("audit", { width: "phone" });
    await visit(audit, path);
    await see(audit, "1 callback did not arrive");
    await audit.getByText("Signed receipt").click();
    await see(audit, (await as("n8n").read(run)).receipt);
    await checkScreen(audit, "run-receipt");
    expect(await button(audit, "Send again").count()).toBe(0);

    const page = await signIn("n8n");
    await visit(page, path);
    await page.getByRole("table").getByRole("button", { name: "Send again" }).waitFor();
    await noticeOf(page, "did not arrive").waitFor();
    await checkScreen(page, "run-send-again");
    service.tools.handle(() => undefined);
    await noticeOf(page, "did not arrive").getByRole("button", { name: "Send again" }).click();
    await eventually(async () => expect(await delivery()).toMatchObject({ status: "delivered", attempts: 2 }));
  });
});
