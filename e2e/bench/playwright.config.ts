// The Playwright configuration for `scripts/bench`.

import { defineConfig } from "@playwright/test";
import tests from "../playwright.config.ts";

export default defineConfig(tests, {
  testDir: ".",
  testMatch: "*.bench.ts",
  outputDir: "../test-results",
  workers: 1,
  timeout: 2_300_000,
  globalTimeout: 10_800_000,
});
