// The heatmap at 10,000 nodes against 1,000, in the main thread's own time as Chromium counts it.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "../support/fixtures.ts";
import { screenshots } from "../support/pages.ts";
import { quantile, report } from "../support/figures.ts";

interface Snapshot {
  nodes: { id: string; name: string }[];
  allocations: { id: string; node: string; status: string }[];
}

/** The demo's nodes, copied with what runs on them until there are `count`. */
function multiplied(demo: Snapshot, count: number): Snapshot {
  const pairs = Array.from({ length: count }, (_, number) => {
    const node = demo.nodes[number % demo.nodes.length];
    const running = demo.allocations.filter((alloc) => alloc.node === node.id && alloc.status === "running");
    const id = `node-${number}`;
    return {
      node: { ...node, id, name: `${node.name}-${number}` },
      allocations: running.map((alloc) => ({ ...alloc, id: `${alloc.id}-${number}`, node: id })),
    };
  });
  return { ...demo, nodes: pairs.map((pair) => pair.node), allocations: pairs.flatMap((pair) => pair.allocations) };
}

test("opening, recolouring and pointing", async ({ lab, page }) => {
  const demo = JSON.parse((await lab.run(["snapshot", "--demo"])).stdout) as Snapshot;
  const metrics = await page.context().newCDPSession(page);
  await metrics.send("Performance.enable", { timeDomain: "threadTicks" });
  const spent = async () =>
    1000 *
    ((await metrics.send("Performance.getMetrics")).metrics.find((metric) => metric.name === "TaskDuration")?.value ??
      NaN);
  const painted = () =>
    page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  const median = async (act: (round: number) => Promise<unknown>) => {
    const costs = [];
    for (let round = 0; round < 15; round++) {
      const before = await spent();
      await act(round);
      await painted();
      costs.push((await spent()) - before);
    }
    return quantile(costs, 0.5);
  };
  const follow = (selector: string) =>
    page.evaluate((selector) => document.querySelector<HTMLElement>(selector)?.click(), selector);

  const enter = (selector: string, value: string) =>
    page.evaluate(
      ([selector, value]) => {
        const control = document.querySelector<HTMLSelectElement>(selector);
        Object.assign(control ?? {}, { value });
        control?.dispatchEvent(new Event("change", { bubbles: true }));
      },
      [selector, value],
    );

  const rows: Record<string, number[]> = { "open the page": [], recolour: [], regroup: [], "point at a cell": [] };
  for (const count of [1_000, 10_000]) {
    const file = join(lab.dir, `${count}.json`);
    writeFileSync(file, JSON.stringify(multiplied(demo, count)));
    await page.goto(`${(await lab.serve({}, "--snapshot", file)).url}/placement`);
    await expect(page.getByRole("application")).toHaveAccessibleName(new RegExp(count.toLocaleString("en")));
    await screenshots(page, `bench-placement-${count}`);

    const open = async () => {
      await follow(`nav a[href="/coverage"]`);
      await page.waitForFunction(() => !document.querySelector(".heatmap"));
      await follow(`nav a[href="/placement"]`);
      await page.waitForFunction(
        () => (document.querySelector<HTMLCanvasElement>(".heatmap canvas")?.width ?? 0) > 300,
      );
    };
    rows["open the page"].push(await median(open));
    rows.recolour.push(await median((round) => enter(`[aria-label="Colour by"]`, round % 2 ? "memory" : "cpu")));
    rows.regroup.push(await median((round) => enter(`[aria-label="Group by"]`, round % 2 ? "pool" : "datacenter")));
    const box = await page.getByRole("application").boundingBox();
    rows["point at a cell"].push(
      await median((round) => page.mouse.move((box?.x ?? 0) + 20 + 40 * round, (box?.y ?? 0) + 60)),
    );
    await expect(page.getByRole("tooltip")).toBeVisible();
  }
  report(["1,000 nodes", "10,000 nodes"], rows as Record<string, [number, number]>);
});
