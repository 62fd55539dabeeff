// What the program carries with it. `scripts/package --verify` runs this on each way of installing it.

import { expect, test } from "../support/fixtures.ts";
import { headline } from "../support/pages.ts";
import { Child } from "../support/process.ts";

test("it serves the dashboard from its own files", async ({ lab, page }) => {
  const { url } = await lab.serve({}, "--demo");
  await page.goto(`${url}/placement`);
  await expect(headline(page)).toContainText("nodes");
  await expect(page.getByRole("application")).toBeVisible();
  await expect(page.getByRole("banner")).toHaveCSS("display", "flex");
});

test("it tells its commit, and completes its commands and flags", async ({ lab }) => {
  expect((await lab.run(["--version"])).stdout).toMatch(
    /^plimsoll \d+\.\d+\.\d+ \(([0-9a-f]{10,}|unknown commit)\)\n$/,
  );
  const { stdout } = await lab.run(["completions", "bash"]);
  const press = (...words: string[]) => {
    const call = `COMP_WORDS=(plimsoll ${words.join(" ")}); COMP_CWORD=${words.length}; _plimsoll plimsoll "\${COMP_WORDS[@]: -1}"`;
    return new Child("bash", [], {}, `${stdout}\n${call}; echo "\${COMPREPLY[@]}"`).ended;
  };
  expect([(await press("doc")).stdout, (await press("snapshot", "--anon")).stdout]).toEqual([
    "doctor\n",
    "--anonymize\n",
  ]);
});
