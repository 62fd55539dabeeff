// What the diagnosis raises and what it costs at 1,000 nodes; and what its advice is worth after restarts.

import { Pool, RESTARTABLE } from "../proofs/drifts.ts";
import { quantile, report } from "../support/figures.ts";
import { findings, found } from "../support/findings.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { fill, play, variedNodes } from "../support/large.ts";
import { screenshots } from "../support/pages.ts";

const ROUNDS = 15;
const COUNTS = [2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 8, 12];

async function median(url: string): Promise<number> {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const began = performance.now();
    await getJson(url);
    times.push(performance.now() - began);
  }
  return quantile(times, 0.5);
}

for (const ALGORITHM of ["spread", "binpack"]) {
  test(`under ${ALGORITHM}, 850 nodes are filled, and then 150 join`, async ({ lab, page }) => {
    const [nomad, nodes] = [await lab.nomad(0, { ALGORITHM }), await variedNodes()];
    await play(lab, nomad, nodes.slice(0, 850));
    await fill(nomad);
    const { url } = await lab.serve(nomad.env);
    const tell = async (when: string) =>
      console.log(
        when,
        (await findings(url)).map(({ kind, cause, title, message }) => [kind, cause, title, message].join(" | ")),
      );
    await tell("As placed:");
    expect.soft(await findings(url), "no false alarm").toMatchObject([{ kind: "coverage_gap" }]);
    await play(lab, nomad, nodes.slice(850));
    if (ALGORITHM === "spread") await found(url, { kind: "imbalance", pool: "default", cause: "new_node" });
    await expect
      .poll(() => nomad.api('evaluations?namespace=*&filter=Status=="pending"'), { timeout: 300_000 })
      .toEqual([]);
    const gaps = async () => (await findings(url)).find(({ kind }) => kind === "coverage_gap")?.message;
    await expect.poll(gaps, { timeout: 300_000 }).toContain("970/1000");
    await tell("With the new nodes:");

    const view = (link: string) => median(`${url}/api/v1/view?link=${link}`);
    report(["The heatmap's view, ms", "The overview's, ms"], {
      [ALGORITHM]: [await view("/placement"), await view("/")],
    });
    await page.goto(url);
    await expect(page.locator(".stats")).toContainText("1,000");
    await screenshots(page, `bench-findings-${ALGORITHM}`);
  });
}

test("twelve jobs on twelve nodes are restarted by hand, with and without the advised spread", async ({ lab }) => {
  const nomad = await lab.nomad(0, RESTARTABLE);
  const { url } = await lab.serve(nomad.env);
  const groups = { plain: {}, advised: { Spreads: [{ Attribute: "${node.unique.id}", Weight: 50 }] } };
  const each = Object.entries(groups).map(async ([name, group]) => {
    const pool = new Pool(lab, nomad, name, 300);
    await pool.grow(12);
    for (const [place, count] of COUNTS.entries()) await nomad.deploy(pool.job(`${place}`, count, group), count);
    const [ranges, raised] = [[], []] as number[][];
    for (let round = 0; round < ROUNDS; round++) {
      await pool.restartEveryJob();
      const counts = await pool.counts();
      ranges.push(Math.max(...counts) - Math.min(...counts));
      raised.push((await findings(url)).filter((it) => it.kind === "imbalance" && it.pool === name).length);
    }
    const row = { "median range": quantile(ranges, 0.5), "widest range": quantile(ranges, 1) };
    return [name, { ...row, "rounds with a finding": raised.filter(Boolean).length }];
  });
  console.table(Object.fromEntries(await Promise.all(each)));
});
