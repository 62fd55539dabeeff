// Tests the files that are built into the program. `scripts/package --verify` runs this for each kind of install.

import { expect, test } from "../support/fixtures.ts";
import { headline } from "../support/pages.ts";
import { Child } from "../support/process.ts";

test("the program serves the dashboard from its built-in files", { tag: "@smoke" }, async ({ lab, page }) => {
  const { url } = await lab.serve({}, "--demo");
  await page.goto(`${url}/placement`);
  await expect(headline(page)).toContainText("nodes");
  await expect(page.getByRole("application")).toBeVisible();
  await expect(page.getByRole("banner")).toHaveCSS("display", "flex");
});

test("the program prints its commit, and completes its commands and flags in bash", async ({ lab }) => {
  expect((await lab.run(["--version"])).stdout).toMatch(
    /^plimsoll \d+\.\d+\.\d+ \(([0-9a-f]{10,}|unknown commit)\)\n$/,
  );
  const { stdout } = await lab.run(["completions", "bash"]);
  const complete = (...words: string[]) => {
    const call = `COMP_WORDS=(plimsoll ${words.join(" ")}); COMP_CWORD=${words.length}; _plimsoll plimsoll "\${COMP_WORDS[@]: -1}"`;
    return new Child("bash", [], {}, `${stdout}\n${call}; echo "\${COMPREPLY[@]}"`).exited;
  };
  expect((await complete("doc")).stdout).toBe("doctor\n");
  expect((await complete("snapshot", "--anon")).stdout).toBe("--anonymize\n");
});
