// Puts a secret in each place where a job or a node can hold one, and tests that Plimsoll reveals none of them.

import { readFileSync, readdirSync } from "node:fs";
import type { IncomingMessage } from "node:http";
import { join } from "node:path";
import type { MoveReport, Plan, Runs } from "../support/api-types.ts";
import { OPERATOR_KEY, expect, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { service, systemJob } from "../support/nomad.ts";
import { headline } from "../support/pages.ts";
import { START_FIRST, isPinned, isRegistration, jobPath, liveIds, waitUntilStable } from "../support/pins.ts";
import { startProxy } from "../support/proxy.ts";
import { postAsOperator } from "../support/runs.ts";
import { onFrame } from "../support/websocket.ts";

const planted = new Set<string>();

function secret(index: string): string {
  planted.add(`s3cr3t-${index}`);
  return `s3cr3t-${index}`;
}

const WITH_SECRETS = {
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

test("no secret is stored, served, logged or written to a journal", async ({ lab, page }) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const meta = { api_token: secret("node-meta") };
  await lab.addNodes(nomad, { name: "full", meta });
  await nomad.deploy(service("cache", 3, 1332, WITH_SECRETS), 3);
  await lab.addNodes(nomad, { name: "spare", meta }, { name: "other", meta: { api_token: secret("other-node-meta") } });

  // Simulated clients put no URL in events or driver messages, so the proxy adds some.
  let sent = "";
  const leak = (index: string) =>
    `"https://bot:${secret(`${index}-password`)}@example.invalid/?key=${secret(`${index}-query`)}"`;
  const rewrite = (body: string) => {
    const withSecrets = body
      .replaceAll('"Node registered"', leak("node-event"))
      .replaceAll('"HealthDescription":"Healthy"', `"HealthDescription":${leak("driver")}`)
      .replaceAll('"Task started by client"', leak("task-event"))
      .replaceAll('"Stop":false', `"Stop":false,"VaultToken":"${secret("vault")}","ConsulToken":"${secret("consul")}"`);
    sent += withSecrets;
    return withSecrets;
  };
  // Simulated clients run no checks, so the proxy provides the results.
  const respond = ({ url = "" }): [number, string] | undefined => {
    if (!url.includes("/checks")) return undefined;
    const results = JSON.stringify({ id: { Status: "success", Output: secret("check-output") } });
    sent += results;
    return [200, results];
  };
  const address = (await startProxy(lab, nomad, { rewrite, respond })).replace("//", "//proxy:s3cr3t-basic-auth@");
  const env = { ...nomad.env, NOMAD_ADDR: address, PLIMSOLL_LOG: "debug", PLIMSOLL_DATA_DIR: lab.dir };
  const { url, child } = await lab.serve(env);
  await waitUntilReady(url);

  // Plimsoll read the first job from a list. These jobs arrive through the event stream.
  const Constraints = [{ LTarget: "${meta.api_token}", Operand: "=", RTarget: secret("node-meta") }];
  await nomad.deploy(systemJob("agent", 256, { ...WITH_SECRETS, job: { ...WITH_SECRETS.job, Constraints } }), 1);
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
    headers: { Authorization: `Bearer ${OPERATOR_KEY}` },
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
    "placement?node=other",
    "jobs",
    "history",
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
    "jobs.csv",
    "metrics",
  ]) {
    seen += await (await fetch(`${url}/${path}`)).text();
  }
  seen += JSON.stringify([plan, await nomad.api(`var/plimsoll/runs/${id}`), child.stdout, child.stderr]);

  // The stored states are compressed. A server that redacts nothing shows what is in them.
  const at = Date.now();
  await page.goto("about:blank");
  await child.stop();
  for (const file of readdirSync(join(lab.dir, "history")))
    seen += readFileSync(join(lab.dir, "history", file), "latin1");
  const unredacted = await lab.serve(env, "--redact", "^$");
  await waitUntilReady(unredacted.url);
  expect(await (await fetch(`${unredacted.url}/api/v1/snapshot`)).text()).toContain("s3cr3t-node-meta");
  seen += JSON.stringify(await getJson(`${unredacted.url}/api/v1/snapshot?at=${at}`));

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
    [nomad.token, OPERATOR_KEY, payload, /"Payload":"([^"]+)"/.exec(sent)?.[1] ?? ""].filter((text) =>
      seen.includes(text),
    ),
  ).toEqual([]);
});

/** The secrets that only a start-first move handles, or that it copies into its pin. They are not added to `planted`. */
const IN_PINS = ["s3cr3t-source", "s3cr3t-variable", "s3cr3t-volume-path", "s3cr3t-mount-path", "s3cr3t-constraint"];

test("a start-first move reveals no secret, even if Nomad refuses it and quotes the job", async ({ lab }) => {
  const [source, variable, volumePath, mountPath, constraint] = IN_PINS;
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const meta = { api_token: constraint };
  await lab.addNodes(nomad, { name: "a", meta });
  const mounts = {
    volumes: [`/srv/${volumePath}:/data`],
    mount: [{ type: "bind", source: `/srv/${mountPath}`, target: "/etc/app", readonly: true }],
  };
  const Job = service("shop", 1, 64, {
    job: { ...WITH_SECRETS.job, Meta: { ...WITH_SECRETS.job.Meta, "lab.stalls_on": "slow" } },
    group: {
      ...WITH_SECRETS.group,
      Constraints: [{ LTarget: "${meta.api_token}", Operand: "=", RTarget: constraint }],
    },
    task: { ...WITH_SECRETS.task, Config: { ...WITH_SECRETS.task.Config, ...mounts } },
  });
  const Submission = { Source: `# ${source}`, Format: "hcl2", VariableFlags: { password: variable } };
  await nomad.api("jobs", { Job, Submission });
  await waitUntilStable(nomad, Job);
  await lab.addNodes(nomad, { name: "b", meta }, { name: "slow", meta }, "other");

  let registered = "";
  let isRefused: (request: IncomingMessage) => boolean = () => false;
  const respond = (request: IncomingMessage, body: string): [number, unknown] | undefined => {
    if (isRegistration(request)) registered += body;
    if (isRefused(request)) return [400, `invalid job: ${body.match(/s3cr3t[\w-]*/g)?.join()}`];
    if (request.url?.includes("/checks")) return [200, { id: { Status: "success", Output: "s3cr3t-check-output" } }];
    return undefined;
  };
  const env = { ...nomad.env, NOMAD_ADDR: await startProxy(lab, nomad, { respond }), PLIMSOLL_LOG: "trace" };
  const { url, child } = await lab.serve(env);
  let seen = "";
  const run = async (...args: string[]) => {
    const result = await lab.run(args, env);
    seen += result.stdout + result.stderr;
    return result;
  };
  const move = () => run("move", "shop", "--to", "b", ...START_FIRST, "--allow", "shop", "--yes");
  const read = async (path: string) => {
    const response = await fetch(`${url}/api/v1/${path}`);
    seen += await response.text();
    expect(response.status, path).toBe(200);
  };

  // While the job is pinned, its constraints hold a copy of the owner's.
  await waitUntilReady(url);
  const [alloc] = await liveIds(nomad, Job);
  const { plan } = await getJson<MoveReport>(`${url}/api/v1/allocations/${alloc}/move?method=start-first&to=slow`);
  const { id } = (await (await postAsOperator(url, "runs", plan ?? {})).json()) as { id: string };
  await expect.poll(async () => (await fetch(`${url}/api/v1/snapshot`)).text()).toContain("plimsoll:run=");
  for (const path of ["snapshot", "jobs/default/shop", "findings", "nodes/other", `allocations/${alloc}`, `runs/${id}`])
    await read(path);
  for (const link of ["/", "/placement", `/rebalance/runs/${id}`]) await read(`view?link=${link}`);
  await run("snapshot");
  await postAsOperator(url, `runs/${id}/stop`);
  await expect.poll(async () => (await getJson<Runs>(`${url}/api/v1/runs`)).runs[0].outcome).toBe("stopped");
  await waitUntilStable(nomad, Job);

  for (const refuses of [({ url = "" }) => url.includes("/plan?"), isRegistration]) {
    isRefused = refuses;
    expect(await move()).toMatchObject({ code: 1, stdout: expect.stringContaining("the reason may quote the job") });
  }

  // A restore that is refused leaves the job pinned, so its error reaches `recover` and the server too.
  let registrations = 0;
  isRefused = (request) => isRegistration(request) && ++registrations > 1;
  expect(await move()).toMatchObject({ code: 4 });
  expect(await run("recover")).toMatchObject({ code: 2, stderr: expect.stringContaining("may quote the job") });
  await expect.poll(() => child.stderr).toContain("cannot restore a pinned job");
  isRefused = () => false;
  expect(await run("recover")).toMatchObject({ code: 0 });
  expect(await isPinned(nomad, Job)).toBe(false);

  for (const { id } of (await getJson<Runs>(`${url}/api/v1/runs`)).runs) await read(`runs/${id}`);
  for (const { Path } of await nomad.api<{ Path: string }[]>("vars?prefix=plimsoll"))
    seen += JSON.stringify(await nomad.api(`var/${Path}`));
  seen += child.stdout + child.stderr;

  const inJob = JSON.stringify(await nomad.api(jobPath(Job))).match(/s3cr3t[\w-]*/g) ?? [];
  expect(
    [...IN_PINS, ...inJob].filter((text) => !registered.includes(text)),
    "planted, but never sent by Plimsoll",
  ).toEqual([]);
  expect(seen).toContain("TRACE");
  expect(seen.match(/.{0,60}s3cr3t.{0,30}/g)).toBeNull();
  expect(seen.includes(nomad.token), "the token").toBe(false);
});
