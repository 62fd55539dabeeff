// The Playwright configuration for the end-to-end tests.

import { defineConfig } from "@playwright/test";
import { WORKERS } from "./support/process.ts";

if (!process.env.CHROMIUM) throw new Error("CHROMIUM is not set; run these tests with scripts/test");

export default defineConfig({
  testDir: "tests",
  outputDir: "test-results",
  forbidOnly: Boolean(process.env.CI),
  workers: WORKERS,
  fullyParallel: true,
  timeout: 240_000,
  // This only ends a run that hangs. A slow machine must stay well below it.
  globalTimeout: 3_000_000,
  expect: { timeout: 30_000 },
  reporter: "list",
  use: {
    viewport: { width: 1280, height: 800 },
    actionTimeout: 30_000,
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: process.env.CHROMIUM,
      args: [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
      ],
    },
  },
});
