// Measured use, from real clients with real tasks.

import type { IncomingMessage } from "node:http";
import type { Page } from "@playwright/test";
import { expect, getJson, test } from "../support/fixtures.ts";
import { on, service } from "../support/nomad.ts";
import { audit, panel, rows, screenshots } from "../support/pages.ts";
import { type Faults, proxy } from "../support/proxy.ts";

const amount = (text = ""): number => Number(text.replaceAll(",", ""));
/** The CPU that is reserved, used by allocations and used by the host. */
const cpu = async (page: Page) => (await rows(panel(page, "Measured use"))).slice(0, 3).map((row) => row[2]);

test("three clients: one busy, one that does not measure, and one that freezes", async ({ lab, page, visitor }) => {
  const nomad = await lab.nomad(3, { UNMEASURED: "2" });
  const spin = { Config: { command: "timeout", args: ["90", "sh", "-c", "while :; do :; done"] } };
  await Promise.all([
    nomad.deploy(service("idle", 2, 700, on("node-01")), 2),
    nomad.deploy(service("shop:quiet", 3, 1300, on("node-02")), 3),
    nomad.deploy(service("web", 2, 512, on("node-03")), 2),
  ]);
  const asked: string[] = [];
  let lie: Required<Faults>["rewrite"] = (body) => body;
  const gate = ({ url = "" }: IncomingMessage) => (url.startsWith("/v1/client/") && asked.push(url), true);
  const { url } = await lab.serve({
    NOMAD_ADDR: await proxy(lab, nomad, { gate, rewrite: (body, path) => lie(body, path) }),
  });

  await test.step("nothing is polled until somebody looks", async () => {
    await page.goto(`${url}/placement`);
    await expect(page.getByRole("application")).toHaveAccessibleName(/3 nodes/);
    await audit(page, "placement-3");
    expect(asked).toEqual([]);
  });

  await test.step("a task that bursts above its reservation is measured, and is not suspect", async () => {
    await nomad.deploy(service("busy", 1, 64, { ...on("node-01"), task: spin }), 1);
    await page.goto(`${url}/nodes/node-01`);
    await expect.poll(async () => amount((await cpu(page))[1])).toBeGreaterThan(300);
    const [reserved, , host] = await cpu(page);
    expect([reserved, amount(host) > 300]).toEqual(["300", true]);
    const busy = (await rows(panel(page, "Allocations"))).find(([name]) => name.startsWith("busy")) ?? [];
    expect([busy[5], amount(busy[6]) > 100]).toEqual(["100", true]);
    await expect(page.getByText("suspect")).toHaveCount(0);
    await audit(page, "node-measured");
    await nomad.api("job/busy", undefined, "DELETE");
    const others = await Promise.all(["node-02", "node-03"].map((name) => nomad.nodeId(name)));
    expect(asked.filter((path) => others.some((id) => path.includes(id)))).toEqual([]);
  });

  await test.step("a client that does not measure allocations is told by the setting's name", async () => {
    await page.goto(`${url}/nodes/node-02`);
    await expect(panel(page, "Measured use")).toContainText("publish_allocation_metrics = true");
    expect(await cpu(page)).toEqual(["300", "no data", expect.stringMatching(/^[\d,]+$/)]);
    await screenshots(page, "node-unmeasured");
  });

  await test.step("a figure that cannot be true is shown as reported, and is left out of the total", async () => {
    const [{ ID }] = await nomad.allocs("idle");
    // The host's own figures are set too, since a real one has whatever else the machine is doing.
    lie = (body, path) => {
      if (path.includes(`${ID}/stats`)) return body.replaceAll(/"TotalTicks":[^,}]+/g, '"TotalTicks":22368');
      if (!path.startsWith("/v1/client/stats") || !body) return body;
      const Memory = { Total: 4096 * 2 ** 20, Available: 3600 * 2 ** 20 };
      return JSON.stringify({ ...(JSON.parse(body) as object), CPUTicksConsumed: 3400, Memory });
    };
    await page.goto(`${url}/nodes/node-01`);
    await expect(panel(page, "Measured use")).toContainText(
      "22,368 MHz cannot be used on a host of 4,000 MHz, whose own figure is 3,400.",
    );
    await expect(panel(page, "Allocations")).toContainText("suspect 22,368");
    await expect.poll(async () => (await cpu(page))[1]).toMatch(/^≥ \d{1,3}$/);
    await audit(page, "node-suspect");

    await page.goto(`${url}/placement?metric=used_memory`);
    await expect(panel(page, "Full on paper, idle in fact").getByRole("listitem")).toHaveText([
      "node-02: 95% of its memory is allocated, and the host uses 12%.",
    ]);
    await expect(panel(page, "Roomy on paper, busy in fact").getByRole("listitem")).toHaveCount(3);
  });

  await test.step("a frozen client is no data, and the others go on", async () => {
    nomad.signal("SIGSTOP", "node-03");
    lab.atEnd(() => Promise.resolve(nomad.signal("SIGCONT", "node-03")));
    await visitor.goto(`${url}/nodes/node-03`);
    await expect.poll(() => cpu(visitor)).toEqual(["200", "no data", "no data"]);
    await audit(page, "placement-measured");
    lie = (body) => body.replace(/"CPUTicksConsumed":[^,}]+/, '"CPUTicksConsumed":1234');
    await expect
      .poll(() => getJson(`${url}/api/v1/nodes/node-01`))
      .toMatchObject({ nodes: [{ measured: { cpu: { host: { state: "measured", amount: 1234 } } } }] });
    const csv = await (await fetch(`${url}/heatmap.csv?metric=used_cpu`)).text();
    expect([/"node-01".*"",31,/.test(csv), /"node-03".*"",,/.test(csv)], csv).toEqual([true, true]);
  });
});
