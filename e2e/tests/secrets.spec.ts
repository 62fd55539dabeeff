// A secret is planted in each place where a job or a node can hold one. None may come out.

import type { Plan, Runs } from "../support/contract.ts";
import { KEY, expect, getJson, test, untilReady } from "../support/fixtures.ts";
import { onFrame } from "../support/frames.ts";
import { service, system } from "../support/nomad.ts";
import { headline } from "../support/pages.ts";
import { proxy } from "../support/proxy.ts";

const planted = new Set<string>();

function secret(place: string): string {
  planted.add(`s3cr3t-${place}`);
  return `s3cr3t-${place}`;
}

const LADEN = {
  job: {
    Meta: { owner: secret("job-meta") },
    UI: { Description: secret("ui"), Links: [{ Label: "docs", URL: `https://example.invalid/?${secret("link")}` }] },
  },
  group: {
    Meta: { owner: secret("group-meta") },
    Networks: [{ DynamicPorts: [{ Label: "http" }] }],
    Services: [
      {
        Name: "laden",
        Provider: "nomad",
        PortLabel: "http",
        Tags: [secret("service-tag")],
        Meta: { owner: secret("service-meta") },
        Checks: [
          {
            Type: "http",
            Path: `/?${secret("check-path")}`,
            Interval: 6e10,
            Timeout: 1e9,
            Header: { Authorization: [secret("check-header")] },
          },
        ],
      },
    ],
  },
  task: {
    Driver: "docker",
    Config: {
      image: `example.invalid/${secret("image")}`,
      args: [secret("args")],
      auth: [{ password: secret("registry") }],
    },
    Env: { NOMAD_TOKEN: secret("env"), [secret("env-name")]: "1" },
    Meta: { owner: secret("task-meta") },
    Templates: [{ DestPath: "secrets/file", EmbeddedTmpl: secret("template") }],
    Artifacts: [
      {
        GetterSource: `https://bot:${secret("artifact-url")}@example.invalid/a`,
        GetterOptions: { aws_access_key_secret: secret("artifact-option") },
        GetterHeaders: { Authorization: secret("artifact-header") },
      },
    ],
    Actions: [{ Name: "rotate", Command: "true", Args: [secret("action")] }],
  },
};

test("no secret is held, served, logged or journalled", async ({ lab, page }) => {
  const nomad = await lab.nomad(0, { ACL: "true" });
  const meta = { api_token: secret("node-meta") };
  await lab.join(nomad, { name: "full", meta });
  await nomad.deploy(service("cache", 3, 1332, LADEN), 3);
  await lab.join(nomad, { name: "spare", meta }, { name: "other", meta: { api_token: secret("other-node-meta") } });

  // Simulated clients write no URL into an event or a driver's message, so the proxy does.
  let sent = "";
  const leak = (place: string) =>
    `"https://bot:${secret(`${place}-password`)}@example.invalid/?key=${secret(`${place}-query`)}"`;
  const rewrite = (body: string) => {
    const laden = body
      .replaceAll('"Node registered"', leak("node-event"))
      .replaceAll('"HealthDescription":"Healthy"', `"HealthDescription":${leak("driver")}`)
      .replaceAll('"Task started by client"', leak("task-event"))
      .replaceAll('"Stop":false', `"Stop":false,"VaultToken":"${secret("vault")}","ConsulToken":"${secret("consul")}"`);
    sent += laden;
    return laden;
  };
  // Nor do they run checks.
  const answer = ({ url = "" }): [number, string] | undefined => {
    if (!url.includes("/checks")) return undefined;
    const results = JSON.stringify({ id: { Status: "success", Output: secret("check-output") } });
    sent += results;
    return [200, results];
  };
  const address = (await proxy(lab, nomad, { rewrite, answer })).replace("//", "//proxy:s3cr3t-basic-auth@");
  const env = { ...nomad.env, NOMAD_ADDR: address, PLIMSOLL_LOG: "debug" };
  const { url, child } = await lab.serve(env);
  await untilReady(url);

  // These arrive by the event stream, as the first job did by a list.
  const Constraints = [{ LTarget: "${meta.api_token}", Operand: "=", RTarget: secret("node-meta") }];
  await nomad.deploy(system("agent", 256, { ...LADEN, job: { ...LADEN.job, Constraints } }), 1);
  const batch = { Type: "batch", ParameterizedJob: { Payload: "required", MetaRequired: ["key"] } };
  await nomad.register(service("report", 1, 16, { job: batch, group: { Update: undefined, Migrate: undefined } }));
  const payload = btoa(secret("payload"));
  await nomad.api("job/report/dispatch", { Payload: payload, Meta: { key: secret("dispatch-meta") } });

  let seen = "";
  onFrame(page, ({ text }) => (seen += text));
  await page.goto(url);
  await expect(page.getByRole("link", { name: "Review the move", exact: true })).toBeVisible();
  const plan = await getJson<Plan>(`${url}/api/v1/plan?goal=coverage`);
  for (const args of [
    ["snapshot"],
    ["check", "--json"],
    ["check"],
    ["check", "--markdown"],
    ["fit", "--json"],
    ["plan", "--json"],
    ["what-if", "--drain", "full", "--json"],
  ])
    seen += JSON.stringify(await lab.run(args, env));
  const started = await page.request.post(`${url}/api/v1/runs`, {
    data: plan,
    headers: { Authorization: `Bearer ${KEY}` },
  });
  const { id } = (await started.json()) as { id: string };
  await expect.poll(async () => (await getJson<Runs>(`${url}/api/v1/runs`)).runs[0].outcome).toBe("done");

  for (const path of [
    "placement",
    "placement?view=jobs&group=meta.api_token",
    "coverage",
    "coverage/default/agent",
    "nodes/full",
    "nodes/other",
    "rebalance",
    "what-if?drain=full",
    `rebalance/runs/${id}`,
  ]) {
    await page.goto(`${url}/${path}`);
    await expect(headline(page)).toBeVisible();
  }
  for (const path of [
    "api/v1/coverage",
    "api/v1/coverage/default/agent",
    `api/v1/runs/${id}`,
    "api/v1/jobs/default/agent",
    `api/v1/allocations/${plan.moves[0].alloc}`,
    "api/v1/nodes/other",
    "heatmap.svg?group=meta.api_token",
    "heatmap.csv?group=meta.api_token",
    "metrics",
  ]) {
    seen += await (await fetch(`${url}/${path}`)).text();
  }
  seen += JSON.stringify([plan, await nomad.api(`var/plimsoll/runs/${id}`), child.stdout, child.stderr]);

  const reached = (text: string) => sent.includes(text) || sent.includes(btoa(text));
  expect(
    [...planted].filter((text) => !reached(text) && text !== "s3cr3t-payload"),
    "planted, but never sent to Plimsoll",
  ).toEqual([]);
  expect(sent).toMatch(/"Payload":"[^"]+"/);
  expect(seen).toContain("fails the constraint ${meta.api_token} = [redacted]");
  expect(seen).toContain("https://example.invalid/");
  expect(seen.match(/.{0,60}s3cr3t.{0,30}/g)).toBeNull();
  expect(
    [nomad.token, KEY, payload, /"Payload":"([^"]+)"/.exec(sent)?.[1] ?? ""].filter((text) => seen.includes(text)),
  ).toEqual([]);
});
