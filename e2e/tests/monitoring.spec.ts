// Tests the examples for Prometheus, Alertmanager and Grafana against a real cluster.

import { expect, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { readExample, startMonitoring } from "../support/monitoring.ts";
import { service, systemJob } from "../support/nomad.ts";
import { deployStacked, makePlan, postAsOperator } from "../support/runs.ts";
import { Webhook } from "../support/webhook.ts";

const METRICS_KEY = "a-metrics-key-for-tests";

interface Page {
  alerts: { labels: Record<string, string>; annotations: Record<string, string> }[];
}

interface ChatMessage {
  attachments: { title: string; title_link: string; text: string }[];
}

interface Dashboard {
  panels: { title: string; targets: { expr: string }[] }[];
  templating: { list: { type: string; query: string }[] };
}

interface Reply<T> {
  data: T;
}

test("alerts reach the pager and the chat once for two replicas, and every query of the dashboard has data", async ({
  lab,
}) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  await deployStacked(
    lab,
    nomad,
    service("api", 3, 100, { group: { Update: { MinHealthyTime: 3e9, MaxParallel: 1 } } }),
  );
  await lab.addNodes(nomad, { name: "small", memory: 256 });
  await nomad.deploy(systemJob("ops:logs", 512), 3);
  await nomad.register(
    systemJob("scan", 512, {
      group: { Update: undefined },
      job: { Type: "sysbatch", Meta: { "lab.tasks": "finish" } },
    }),
  );
  await nomad.register(service('shop:"db"<!channel>', 1, 9000));

  const [pager, chat, own] = [
    await Webhook.start<Page>(lab),
    await Webhook.start<ChatMessage>(lab),
    await Webhook.start(lab),
  ];
  const env = { ...nomad.env, PLIMSOLL_VIEWERS: "token", PLIMSOLL_METRICS_KEY: METRICS_KEY, PLIMSOLL_WEBHOOK: own.url };
  const replicas = [(await lab.serve(env)).url, (await lab.serve(env)).url];
  await Promise.all(replicas.map((url) => waitUntilReady(url)));
  const [site] = replicas;
  const started = await postAsOperator(site, "runs", await makePlan(lab, nomad, "--goal", "stacking", "--job", "api"));
  const { id } = (await started.json()) as { id: string };
  await postAsOperator(site, `runs/${id}/pause`);
  const prometheus = await startMonitoring(lab, {
    targets: replicas.map((url) => new URL(url).host),
    publicUrl: site,
    metricsKey: METRICS_KEY,
    pagerUrl: pager.url,
    chatUrl: chat.url,
  });

  const posts = () =>
    chat.accepted.flatMap(({ attachments }) => attachments).sort((a, b) => a.title.localeCompare(b.title));
  const names = ["RunPaused", "ServiceDown", "SysbatchJobSkippedNodes", "SystemJobMissing"];
  await expect
    .poll(() => posts().map(({ title }) => title), { timeout: 90_000 })
    .toEqual(names.map((name) => `FIRING: ${name} global`));
  expect(posts().map(({ text }) => text.replaceAll(site, "").trim())).toEqual([
    "`A run is paused, and ends unless somebody resumes it` </rebalance/runs?region=global|Open Plimsoll>",
    '`shop/"db"&lt;!channel&gt; is down: a group has no working allocation` </jobs/shop/%22db%22%3C%21channel%3E?region=global|Open Plimsoll>',
    "`The last launch of default/scan has skipped 1 node(s)` </coverage/default/scan?region=global|Open Plimsoll>",
    "`ops/logs is missing from 1 node(s): out of memory on 1` </coverage/ops/logs?region=global|Open Plimsoll>",
  ]);
  await expect
    .poll(() => pager.accepted.flatMap(({ alerts }) => alerts.map(({ labels }) => labels.alertname)).sort())
    .toEqual(["ServiceDown", "SystemJobMissing"]);

  await test.step("each rule has a runbook in the server's own manual", async () => {
    type Rule = { name: string; health: string; annotations: { runbook_url?: string } };
    const { data } = await getJson<Reply<{ groups: { rules: Rule[] }[] }>>(`${prometheus}/api/v1/rules?type=alert`);
    const manual = await (await fetch(posts()[0].title_link)).text();
    expect(data.groups[0].rules.length).toBeGreaterThan(names.length);
    for (const { name, health, annotations } of data.groups[0].rules) {
      expect(health, name).toBe("ok");
      expect(annotations.runbook_url).toMatch(new RegExp(`/help/runbooks#${name.toLowerCase()}$`));
      expect(manual, name).toContain(`id="${name.toLowerCase()}"`);
    }
  });

  const { panels, templating } = JSON.parse(readExample("grafana-dashboard.json")) as Dashboard;
  const filled = (query: string) =>
    encodeURIComponent(query.replaceAll("$region", "global").replaceAll("$namespace", ".+"));
  const values = async (expr: string) => {
    const { data } = await getJson<Reply<{ result: { value: [number, string] }[] }>>(
      `${prometheus}/api/v1/query?query=${filled(expr)}`,
    );
    return data.result.map(({ value }) => Number(value[1]));
  };
  for (const { title, targets } of panels) {
    for (const { expr } of targets) expect(await values(expr), `${title}: ${expr}`).not.toEqual([]);
  }
  const headlineFigures = async () =>
    Object.fromEntries(
      await Promise.all(
        panels.slice(0, 6).map(async ({ title, targets }) => [title, (await values(targets[0].expr))[0]] as const),
      ),
    );
  expect(await headlineFigures()).toEqual({
    Data: 2,
    Gaps: 1,
    "Services down": 1,
    "Critical findings": 2,
    Paused: 1,
    "Left over": 0,
  });
  const choices = templating.list
    .filter(({ type }) => type === "query")
    .map(async ({ query }) => {
      const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(query) ?? [];
      return (await getJson<Reply<string[]>>(`${prometheus}/api/v1/label/${label}/values?match[]=${filled(series)}`))
        .data;
    });
  expect(await Promise.all(choices)).toEqual([["global"], ["default", "ops", "shop"]]);

  await test.step("an alert that has ended is told apart from one of its group that is firing", async () => {
    const lastAboutServices = () => posts().findLast(({ title }) => title.includes("ServiceDown"))?.text;
    await nomad.register(service("huge", 1, 9000));
    await expect.poll(lastAboutServices).toMatch(/^`default\/huge is down/m);
    await nomad.register(service("huge", 0, 9000));
    await expect.poll(lastAboutServices).toMatch(/^No longer true: `default\/huge is down.*\n`shop\//m);
  });

  await postAsOperator(site, `runs/${id}/stop`);
  for (const metric of readExample("alerts.yml").match(/plimsoll_(?!url)\w+/g) ?? ["none"]) {
    await expect.poll(() => values(metric), metric).not.toEqual([]);
  }

  // Without current data, the dashboard must not show zeros.
  await nomad.cluster("stop-server");
  await expect.poll(headlineFigures).toEqual({ Data: 0 });
});
