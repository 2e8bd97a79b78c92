import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { checkScreen, hasBrowser } from "../support/browser.ts";
import { callsInTurn } from "../support/deployment.ts";
import { hasPostgres } from "../support/postgres.ts";
import { attached, samplePng } from "../support/sample-files.ts";
import { button, follow, press, see, shareConsole } from "./rig.ts";

describe.skipIf(!hasBrowser)("attachments and damaged runs", () => {
  const { service, invoke, signIn, review, visit, pausedPayment } = shareConsole();

  test("an approval and its run name each attachment, and a reviewer can download it", async () => {
    const png = samplePng();
    service.model.script(callsInTurn([["send"]]));
    const run = await invoke({ attachments: [attached(png, "<b>scan.html")] });
    const page = await signIn("gateway");
    await review(page, run);
    await see(page, /Attachment: <b>scan.html image\/png, \d+ bytes/);
    expect(await page.content()).not.toContain(png.toString("base64"));
    await checkScreen(page, "approval-attachments");
    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
    expect([download.suggestedFilename(), readFileSync(await download.path())]).toEqual(["_b_scan.png", png]);
    await visit(page, `runs/${run.invocation_id}`);
    await page.getByRole("region", { name: "Input and output" }).getByText("<b>scan.html").waitFor();
  });

  test.skipIf(!hasPostgres)("a damaged run says so in each list, beside the others", async () => {
    const [, damaged] = [await pausedPayment({ amount: 777 }), await pausedPayment()];
    await service.database.query(
      "delete from synedrix.journal where revision = 2 and run_id = (select id from synedrix.runs where invocation_id = $1)",
      [damaged.invocation_id],
    );
    const page = await signIn("audit", { expected: /status of 500/ });
    await visit(page, "approvals");
    await see(page, "777");
    await follow(page, /Cannot be read/);
    await see(page, "lacks the journal's row");
    expect(await button(page, "Approve").count()).toBe(0);
    for (const list of ["runs", "actions"]) {
      await visit(page, list);
      await page.getByRole("heading", { name: list }).waitFor();
      await page.getByRole("row").filter({ hasText: damaged.invocation_id }).getByText("Unreadable").waitFor();
    }
  });
});
