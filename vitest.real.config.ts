import { defineConfig } from "vitest/config";
import { INSTALL_TIMEOUT_MS } from "./test/real/peers.ts";

export default defineConfig({
  test: {
    include: ["test/real/**/*.test.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    reporters: ["verbose"],
    testTimeout: 240_000,
    // A file's first hook installs its program if that is not in the cache.
    hookTimeout: INSTALL_TIMEOUT_MS,
    maxWorkers: 2,
  },
});
