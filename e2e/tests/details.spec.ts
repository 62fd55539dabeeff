// Tests the node, job and allocation pages, and the activity feed.

import { expect, getJson, test } from "../support/fixtures.ts";
import { onNode, service, systemJob } from "../support/nomad.ts";
import { auditPage, headline, panel, saveScreenshots, tableRows } from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";

interface AllocWithScores {
  NodeName: string;
  Metrics: { ScoreMetaData: { NodeID: string; NormScore: number }[] };
}

test("a node's capacity matches the scheduler's, and duplicate names and purged nodes are explained", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad();
  const leaving = await lab.addNodes(nomad, { name: "a", reserved: { cpu: 500, memory: 96, disk: 1000 } });
  const init = { Name: "init", Driver: "raw_exec", Config: { command: "true" }, Lifecycle: { Hook: "prestart" } };
  const web = service("web", 1, 1000);
  (web.TaskGroups as { Tasks: object[] }[])[0].Tasks.push({ ...init, Resources: { CPU: 50, MemoryMB: 1500 } });
  await nomad.deploy(web, 1);
  await page.goto(`${(await lab.serve(nomad.env, "--resync", "1s")).url}/nodes/a`);
  await expect
    .poll(async () => (await tableRows(panel(page, "Capacity"))).map((row) => row.slice(1, 5)))
    .toEqual([
      ["4,096", "96", "1,500", "2,500"],
      ["4,000", "500", "100", "3,400"],
      ["100,000", "1,000", "300", "98,700"],
    ]);

  // Confirm with Nomad: one MB more than the free memory does not fit, and exactly the free memory does.
  await nomad.register(systemJob("too-big", 2501));
  await expect(headline(page)).toHaveText("a · ready · 0 of 1 system job");
  await expect.poll(() => nomad.api<[]>('evaluations?filter=Status=="pending"')).toEqual([]);
  expect(await nomad.allocs("too-big")).toEqual([]);
  await nomad.deploy(service("just-right", 1, 2500), 1);
  await expect(panel(page, "Capacity")).toContainText(/4,000\s*0\s*100%/);
  await expect(panel(page, "Allocated and used")).toContainText("Nomad's servers cannot reach the client.");
  await auditPage(page, "node");

  const first = await nomad.nodeId("a");
  await leaving.stop();
  await nomad.api(`node/${first}/purge`, {});
  await expect(headline(page)).toHaveText("a has left the cluster");
  await expect(panel(page, "Recent activity")).toContainText(/a was removed from the cluster/);
  await expect(panel(page, "Recent activity")).toContainText(/lost\s*web\.main\[0\] on a/);
  await auditPage(page, "node-gone");

  await lab.addNodes(nomad, { name: "a", identity: "second" }, { name: "a", identity: "third", datacenter: "dc2" });
  await expect(page.locator(".lead")).toContainText("one of 2 with this name. More than one is up");
  await expect(panel(page, "About")).toHaveCount(2);
  await saveScreenshots(page, "node-duplicate-names");
});

test("a job shows its spread, an allocation explains its placement, and the feed follows a drain", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, ...["a1", "a2", "a3", "b1", "b2"].map((name) => ({ name, meta: { rack: name[0] } })));
  const SpreadTarget = ["a", "b"].map((Value) => ({ Value, Percent: 50 }));
  const Spreads = [{ Attribute: "${meta.rack}", Weight: 100, SpreadTarget }];
  await nomad.deploy(
    service("shop:web", 4, 500, { job: { Spreads, Constraints: [{ Operand: "distinct_hosts" }] } }),
    4,
  );
  const { url } = await lab.serve(nomad.env);
  await page.goto(`${url}/jobs/shop/web`);
  const spread = panel(page, "Spread of main over ${meta.rack}");
  await expect(headline(page)).toHaveText("shop/web has 4 allocations on 4 nodes");
  await expect(spread).toContainText("The spread is met.");

  await panel(page, "Allocations").getByRole("link", { name: "main[1]" }).click();
  await expect(page.locator(".lead")).toContainText(/shop\/web\.main\[1\] is running on \w\d.*scored/);
  const recorded = await nomad.api<AllocWithScores>(`allocation/${page.url().split("/").at(-1)}`);
  const names = Object.fromEntries((await nomad.nodes()).map((node) => [node.ID, node.Name]));
  const label = (name: string) => (name === recorded.NodeName ? `${name} chosen` : name);
  expect((await tableRows(panel(page, "Why Nomad placed it here"))).map((row) => row.slice(0, 2))).toEqual(
    recorded.Metrics.ScoreMetaData.map((it) => [label(names[it.NodeID]), it.NormScore.toFixed(3).replace("-", "−")]),
  );
  await auditPage(page, "allocation");

  await page.goBack();
  await nomad.drain("b1");
  const feed = panel(page, "Recent activity").getByRole("listitem");
  await expect(feed.first()).toHaveText(/placed.* on a\d, replacing the allocation on b1\s*running/);
  await expect(feed.nth(1)).toHaveText(/stopped.* on b1\s*running on a\d/);
  await expect(spread).toContainText("1 allocation would have to move to meet the spread.");
  expect((await tableRows(spread)).map((row) => row.filter(Boolean))).toEqual([
    ["a 50%", "3", "2"],
    ["b 50%", "1", "2"],
  ]);
  await auditPage(page, "job");

  await page.getByRole("link", { name: "Placement" }).click();
  await expect(feed.filter({ hasText: "b1 finished draining" })).toBeVisible();
  await nomad.register(systemJob("bully", 3800, { job: { ...onNode("b2").job, Priority: 90 } }));
  await expect(feed.filter({ hasText: "capacity" })).toHaveText(
    /preemptedshop\/web.* on b2, to free capacity for bully\.main/,
  );
  await saveScreenshots(page, "activity");
});

test("NaN and infinite scores are shown as not finite, and names that look like them are unchanged", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "NaN", "+Inf.0");
  await nomad.deploy(service("-Inf.0", 1, 500), 1);
  // Nomad 0.9.1 wrote scores in this form.
  const rewrite = (body: string) =>
    body
      .replaceAll(/"NormScore":[^,}]+/g, '"NormScore":+Inf.0')
      .replaceAll(/"binpack":[^,}]+/g, '"binpack":NaN,"x":-Inf.0');
  const { url } = await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { rewrite }) });
  await page.goto(`${url}/jobs/default/-Inf.0`);
  await nomad.deploy(service("-Inf.0", 2, 500), 2);
  await expect(headline(page)).toHaveText("-Inf.0 has 2 allocations on 2 nodes");

  const [{ ID, NodeName }] = await nomad.allocs("-Inf.0");
  await page.goto(`${url}/allocations/${ID.slice(0, 8)}`);
  await expect(headline(page)).toContainText(`is running on ${NodeName}`);
  await expect(page.locator(".lead")).toContainText("is not a finite number, so the scores do not explain its choice");
  const chosen =
    (await tableRows(panel(page, "Why Nomad placed it here"))).find(([name]) => name === `${NodeName} chosen`) ?? [];
  expect([chosen[1], chosen[2], chosen.at(-1)]).toEqual(Array(3).fill("not a finite score"));
  await saveScreenshots(page, "allocation-not-finite");
  expect(await getJson(`${url}/api/v1/allocations/${ID}`)).toMatchObject({
    job: { job: "-Inf.0" },
    decision: { candidates: [{ score: null }, { score: null }] },
  });

  // Current Nomad also writes NaN, for a task with a reserved core on a node that reports 0 MHz.
  await lab.addNodes(nomad, { name: "stalled", cpu: 0 });
  await nomad.deploy(
    service("pinned", 1, 0, { ...onNode("stalled"), task: { Resources: { Cores: 1, MemoryMB: 64 } } }),
    1,
  );
  const [pinned] = await nomad.allocs("pinned");
  expect(await (await fetch(`${nomad.address}/v1/allocation/${pinned.ID}`)).text()).toContain('"NormScore":NaN');
  await page.goto(`${(await lab.serve(nomad.env)).url}/allocations/${pinned.ID}`);
  await expect(page.locator(".lead")).toContainText("The score that Nomad recorded for stalled is not a finite number");
});

test("a node's page says what `nomad node status` shows, and why it differs", async ({ lab, page }) => {
  const nomad = await lab.startNomad(1);
  const task = (Name: string, MemoryMB: number, command: string, Lifecycle?: object) => ({
    Name,
    Driver: "raw_exec",
    Config: { command: "sh", args: ["-c", command] },
    Resources: { CPU: 100, MemoryMB },
    Lifecycle,
  });
  await nomad.deploy(service("plain", 1, 100), 1);
  await page.goto(`${(await lab.serve(nomad.env)).url}/nodes/node-01`);
  const card = panel(page, "Allocated and used");
  await expect(card).toContainText("100");
  await expect(card).not.toContainText("nomad node status");

  const main = task("main", 200, "exec sleep 600");
  const proxy = task("proxy", 50, "exec sleep 600", { Hook: "prestart", Sidecar: true });
  const migrate = task("migrate", 300, "true", { Hook: "prestart" });
  await nomad.deploy(service("web", 1, 0, { group: { Tasks: [main, proxy, migrate] } }), 1);
  const template = {
    DestPath: "local/never",
    EmbeddedTmpl: '{{ with nomadVar "nomad/jobs/waiting" }}{{ .a }}{{ end }}',
  };
  await nomad.register(service("waiting", 1, 128, { task: { Templates: [template] } }));
  await expect(card).toContainText(/It leaves out 1 allocation that is not running.*It adds up all tasks of web/);
  await expect(page.getByRole("row", { name: /^Allocated/ }).first()).toContainText("578");

  const status = await nomad.runCli("node", "status", await nomad.nodeId("node-01"));
  const [, cpu, memory] = /Allocated Resources\n.*\n(\d+)\/\d+ MHz\s+(\d+) MiB/.exec(status) ?? [status];
  await expect(card).toContainText(`nomad node status shows ${memory} MB and ${cpu} MHz allocated.`);
  await saveScreenshots(page, "node-cli-difference");
});
