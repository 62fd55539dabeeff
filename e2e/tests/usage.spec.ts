// Tests measured resource usage, from real clients with real tasks.

import type { IncomingMessage } from "node:http";
import type { Page } from "@playwright/test";
import { expect, getJson, test } from "../support/fixtures.ts";
import { onNode, service } from "../support/nomad.ts";
import { auditPage, finding, headline, openFinding, panel, saveScreenshots, tableRows } from "../support/pages.ts";
import { type Faults, startProxy } from "../support/proxy.ts";

const amount = (text = ""): number => Number(text.replaceAll(",", ""));
/** Reads three CPU figures from the page: allocated, used by allocations, and used by the host. */
const cpu = async (page: Page) => (await tableRows(page.getByRole("table", { name: "CPU" }))).map((row) => row[1]);

test("usage is shown for a busy client, one that does not measure allocations, and one that freezes", async ({
  lab,
  page,
  otherUser,
}) => {
  const nomad = await lab.startNomad(3, { UNMEASURED: "2" });
  const spin = { Config: { command: "timeout", args: ["90", "sh", "-c", "while :; do :; done"] } };
  await Promise.all([
    nomad.deploy(service("idle", 2, 700, onNode("node-01")), 2),
    nomad.deploy(service("shop:quiet", 3, 1300, onNode("node-02")), 3),
    nomad.deploy(service("web", 2, 512, onNode("node-03")), 2),
  ]);
  const statsRequests: string[] = [];
  let rewriteStats: Required<Faults>["rewrite"] = (body) => body;
  const beforeRequest = ({ url = "" }: IncomingMessage) => {
    if (url.startsWith("/v1/client/")) statsRequests.push(url);
    return true;
  };
  const { url } = await lab.serve({
    NOMAD_ADDR: await startProxy(lab, nomad, { beforeRequest, rewrite: (body, path) => rewriteStats(body, path) }),
  });

  await test.step("no client is polled until a page shows usage", async () => {
    await page.goto(`${url}/placement`);
    await expect(page.getByRole("application")).toHaveAccessibleName(/3 nodes/);
    await auditPage(page, "placement-3");
    expect(statsRequests).toEqual([]);
  });

  await test.step("a task that uses more CPU than it was allocated is measured, and is not suspect", async () => {
    await nomad.deploy(service("busy", 1, 64, { ...onNode("node-01"), task: spin }), 1);
    await page.goto(`${url}/nodes/node-01`);
    await expect.poll(async () => amount((await cpu(page))[1])).toBeGreaterThan(300);
    const [allocated, , host] = await cpu(page);
    expect(allocated).toBe("300");
    expect(amount(host)).toBeGreaterThan(300);
    const [[first, , , usedOfAllocated]] = await tableRows(panel(page, "Allocations"));
    expect(first, "the allocation that uses most").toBe("busy.main[0]");
    expect(usedOfAllocated).toMatch(/\/ 100$/);
    expect(amount(usedOfAllocated.split(" ")[0])).toBeGreaterThan(100);
    await expect(page.getByText("suspect")).toHaveCount(0);
    await auditPage(page, "node-measured");
    await nomad.api("job/busy", undefined, "DELETE");
    const others = await Promise.all(["node-02", "node-03"].map((name) => nomad.nodeId(name)));
    expect(statsRequests.filter((path) => others.some((id) => path.includes(id)))).toEqual([]);
  });

  await test.step("for a client that does not measure allocations, the page names the setting", async () => {
    await page.goto(`${url}/nodes/node-02`);
    await expect(panel(page, "Allocated and used")).toContainText("publish_allocation_metrics = true");
    expect(await cpu(page)).toEqual(["300", "no data", expect.stringMatching(/^[\d,]+$/)]);
    await saveScreenshots(page, "node-unmeasured");
  });

  await test.step("an impossible figure is shown as reported, and is left out of the total", async () => {
    const [{ ID }] = await nomad.allocs("idle");
    // Also replace the host's figures, because the real ones include whatever else this machine is doing.
    rewriteStats = (body, path) => {
      if (path.includes(`${ID}/stats`)) return body.replaceAll(/"TotalTicks":[^,}]+/g, '"TotalTicks":22368');
      if (!path.startsWith("/v1/client/stats") || !body) return body;
      const Memory = { Total: 4096 * 2 ** 20, Available: 3600 * 2 ** 20 };
      return JSON.stringify({ ...(JSON.parse(body) as object), CPUTicksConsumed: 3400, Memory });
    };
    await page.goto(`${url}/nodes/node-01`);
    await expect(panel(page, "Allocated and used")).toContainText(
      "22,368 MHz is more than the host's 4,000 MHz; the host reports 3,400 in use.",
    );
    await expect(panel(page, "Allocations")).toContainText("suspect 22,368");
    await expect.poll(async () => (await cpu(page))[1]).toMatch(/^≥ \d{1,3}$/);
    await auditPage(page, "node-suspect");

    await page.goto(`${url}/placement?metric=used_memory`);
    await expect(panel(page, "High allocation, low usage").getByRole("listitem")).toHaveText([
      "node-02: 95% of its memory is allocated, and the host uses 12%.",
    ]);
    await expect(panel(page, "Low allocation, high usage").getByRole("listitem")).toHaveCount(3);
  });

  await test.step("a frozen client shows no data, and the other clients are still polled", async () => {
    nomad.signal("SIGSTOP", "node-03");
    lab.onCleanup(() => Promise.resolve(nomad.signal("SIGCONT", "node-03")));
    await otherUser.goto(`${url}/nodes/node-03`);
    await expect.poll(() => cpu(otherUser)).toEqual(["200", "no data", "no data"]);
    await auditPage(page, "placement-measured");
    rewriteStats = (body) => body.replace(/"CPUTicksConsumed":[^,}]+/, '"CPUTicksConsumed":1234');
    await expect
      .poll(() => getJson(`${url}/api/v1/nodes/node-01`))
      .toMatchObject({ nodes: [{ measured: { cpu: { host: { state: "measured", amount: 1234 } } } }] });
    const csv = await (await fetch(`${url}/heatmap.csv?metric=used_cpu`)).text();
    expect(/"node-01".*"",31,/.test(csv), csv).toBe(true);
    expect(/"node-03".*"",,/.test(csv), csv).toBe(true);
  });
});

test("a host that stays saturated is a finding, which names the allocation that uses most", async ({ lab, page }) => {
  const nomad = await lab.startNomad(1);
  const spin = { Config: { command: "timeout", args: ["200", "nice", "sh", "-c", "while :; do :; done"] } };
  await nomad.deploy(service("idle", 2, 1000), 2);
  await nomad.deploy(service("busy", 1, 64, { task: spin }), 1);
  await lab.addNodes(nomad, "spare");
  // One task cannot saturate the machine that runs the tests, so only the allocations' figures are real.
  let firstReading: number | undefined;
  const rewrite = (body: string) =>
    body.replace(/"CPUTicksConsumed":[^,}]+/, () => {
      firstReading ??= Date.now();
      return '"CPUTicksConsumed":3900';
    });
  await page.goto((await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) })).url);

  await expect(finding(page, "hot_node")).toHaveText("node-01 is running out of CPU", { timeout: 150_000 });
  expect(Date.now() - (firstReading ?? Infinity), "a short peak is no finding").toBeGreaterThan(55_000);
  const hot = await openFinding(page, "hot_node");
  await expect(hot).toContainText(/Top consumers: busy\.main\[0\] \([\d,]+ MHz used, 100 allocated\)/);
  await saveScreenshots(page, "hot-node");
  await hot.getByRole("link", { name: "Move busy.main[0]…" }).click({ timeout: 90_000 });
  await expect(headline(page)).toHaveText("busy.main[0] can move from node-01 to spare");
});
