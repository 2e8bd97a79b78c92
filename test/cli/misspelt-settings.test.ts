import { expect, test } from "vitest";
import { command } from "../support/command.ts";
import { scratchFolder } from "../support/scratch-folder.ts";

test.each(["validate", "doctor"])("%s fails on misspelt settings in .env, and names each", async (name) => {
  const cwd = scratchFolder({ ".env": "DEPLOYMENT_MOD=air-gapped\nENCRYPTION_KEY=k1:hush\n" });
  const { code, err } = await command([name], { cwd });
  expect([code, err]).toEqual([
    1,
    expect.stringMatching(/\.env:1: .*DEPLOYMENT_MODE\?.*\.env:2: .*ENCRYPTION_KEYS\?/s),
  ]);
  expect(err).not.toContain("hush");
});
