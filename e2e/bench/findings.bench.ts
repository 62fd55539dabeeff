// Measures which findings appear at 1,000 nodes, and how well the advised spread works.

import { RESTART_SETTINGS, TestPool } from "../scenarios/imbalance.ts";
import { getFindings, waitForFinding } from "../support/findings.ts";
import { expect, test } from "../support/fixtures.ts";
import { generateNodes, loadWorkload, simulateNodes } from "../support/large-cluster.ts";
import { saveScreenshots } from "../support/pages.ts";
import { quantile } from "../support/stats.ts";

const ROUNDS = 15;
const COUNTS = [2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 8, 12];

for (const ALGORITHM of ["spread", "binpack"]) {
  test(`under ${ALGORITHM}, 850 nodes are filled, and then 150 empty nodes join`, async ({ lab, page }) => {
    const nomad = await lab.startNomad(0, { ALGORITHM });
    const nodes = await generateNodes();
    await simulateNodes(lab, nomad, nodes.slice(0, 850));
    await loadWorkload(nomad);
    const { url } = await lab.serve(nomad.env);
    const printFindings = async (when: string) =>
      console.log(
        when,
        (await getFindings(url)).map(({ kind, cause, title, message }) => [kind, cause, title, message].join(" | ")),
      );
    await printFindings("As placed:");
    expect.soft(await getFindings(url), "no false alarm").toMatchObject([{ kind: "coverage_gap" }]);
    await simulateNodes(lab, nomad, nodes.slice(850));
    if (ALGORITHM === "spread") await waitForFinding(url, { kind: "imbalance", pool: "default", cause: "new_node" });
    await expect
      .poll(() => nomad.api('evaluations?namespace=*&filter=Status=="pending"'), { timeout: 300_000 })
      .toEqual([]);
    const gaps = async () => (await getFindings(url)).find(({ kind }) => kind === "coverage_gap")?.message;
    await expect.poll(gaps, { timeout: 300_000 }).toContain("970/1000");
    await printFindings("With the new nodes:");

    await page.goto(url);
    await expect(page.locator(".stats")).toContainText("1,000");
    await saveScreenshots(page, `bench-findings-${ALGORITHM}`);
  });
}

test("twelve jobs on twelve nodes are restarted by hand, with and without the advised spread", async ({ lab }) => {
  const nomad = await lab.startNomad(0, RESTART_SETTINGS);
  const { url } = await lab.serve(nomad.env);
  const groups = { plain: {}, advised: { Spreads: [{ Attribute: "${node.unique.id}", Weight: 50 }] } };
  const results = Object.entries(groups).map(async ([name, group]) => {
    const pool = new TestPool(lab, nomad, name, 300);
    await pool.addNodes(12);
    for (const [index, count] of COUNTS.entries()) await nomad.deploy(pool.job(`${index}`, count, group), count);
    const ranges: number[] = [];
    const findingCounts: number[] = [];
    for (let round = 0; round < ROUNDS; round++) {
      await pool.restartEveryJob();
      const counts = await pool.allocsPerNode();
      ranges.push(Math.max(...counts) - Math.min(...counts));
      findingCounts.push((await getFindings(url)).filter((it) => it.kind === "imbalance" && it.pool === name).length);
    }
    const row = { "median range": quantile(ranges, 0.5), "widest range": quantile(ranges, 1) };
    return [name, { ...row, "rounds with a finding": findingCounts.filter(Boolean).length }];
  });
  console.table(Object.fromEntries(await Promise.all(results)));
});
