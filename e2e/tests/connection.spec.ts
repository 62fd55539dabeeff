// Tests connecting to Nomad: wrong addresses, tokens and certificates, failover, and tokens with partial access.

import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Coverage } from "../support/api-types.ts";
import { type Lab, expect, expectExitCode, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { onNode, readPolicy, systemJob } from "../support/nomad.ts";
import { headline, notices, saveScreenshots } from "../support/pages.ts";
import { type Env, freePorts } from "../support/process.ts";
import { startProxy } from "../support/proxy.ts";

const READ = 'capabilities = ["list-jobs", "read-job"]';
const NODES = 'node { policy = "read" }\n';

async function expectRefusal(lab: Lab, env: Env, message: string): Promise<void> {
  const { code, stderr } = await lab.run(["check"], env);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(message) as unknown });
}

test("the error for a wrong address, region or token names the environment variable", async ({ lab }) => {
  const nomad = await lab.startNomad(0, { ACL: "true" });
  const { url } = await lab.serve({}, "--demo");
  await expectRefusal(lab, { NOMAD_ADDR: `127.0.0.1:${await freePorts(1)}` }, "check NOMAD_ADDR");
  await expectRefusal(lab, { NOMAD_ADDR: url }, "does not look like Nomad; check NOMAD_ADDR");
  await expectRefusal(
    lab,
    { NOMAD_ADDR: nomad.address.replace("http", "https") },
    "expects http://; change the scheme in NOMAD_ADDR",
  );
  await expectRefusal(lab, { ...nomad.env, NOMAD_REGION: "mars" }, "check NOMAD_REGION");
  for (const NOMAD_TOKEN of ["", "nonsense", crypto.randomUUID()])
    await expectRefusal(lab, { ...nomad.env, NOMAD_TOKEN }, "NOMAD_TOKEN");
  expectExitCode(await lab.run(["check"], { ...nomad.env, NOMAD_TOKEN: `${nomad.token}\n` }), 0);
});

test("the error for a wrong certificate names the environment variable", async ({ lab }) => {
  const nomad = await lab.startNomad(0, { TLS: "true" });
  const otherCluster = await lab.startNomad(0, { TLS: "true" });
  const good = nomad.env;
  const folder = join(lab.dir, "roots");
  mkdirSync(join(folder, "nested"), { recursive: true });
  copyFileSync(good.NOMAD_CACERT, join(folder, "nested/ca.pem"));
  for (const more of [
    {},
    { NOMAD_TLS_SERVER_NAME: "server.global.nomad" },
    { NOMAD_ADDR: `127.0.0.1:${nomad.port}/ui/` },
    { NOMAD_CACERT: "", NOMAD_CAPATH: folder },
    { NOMAD_CACERT: "", NOMAD_SKIP_VERIFY: "1" },
  ] as Env[]) {
    expect(await lab.run(["check"], { ...good, ...more })).toMatchObject({ code: 0, stderr: "" });
  }
  await expectRefusal(lab, { ...good, NOMAD_CACERT: "" }, "NOMAD_CACERT");
  await expectRefusal(lab, { ...good, NOMAD_CACERT: otherCluster.env.NOMAD_CACERT }, "NOMAD_CACERT");
  await expectRefusal(lab, { ...good, NOMAD_TLS_SERVER_NAME: "server.mars.nomad" }, "NOMAD_TLS_SERVER_NAME");
  await expectRefusal(lab, { ...good, NOMAD_CLIENT_CERT: "", NOMAD_CLIENT_KEY: "" }, "NOMAD_CLIENT_CERT");
  await expectRefusal(
    lab,
    { ...good, ...otherCluster.certificates, NOMAD_CACERT: good.NOMAD_CACERT },
    "NOMAD_CLIENT_CERT",
  );
  await expectRefusal(lab, { ...good, NOMAD_ADDR: nomad.address.replace("https", "http") }, "expects https://");
});

test("renewed certificates and a renewed token are picked up without a restart", async ({ lab, page }) => {
  const [nomad, otherCluster] = await Promise.all([
    lab.startNomad(0, { ACL: "true", TLS: "true" }),
    lab.startNomad(0, { TLS: "true" }),
  ]);
  await lab.addNodes(nomad, "a");
  const files = Object.fromEntries(
    [...Object.keys(nomad.certificates), "NOMAD_TOKEN_FILE"].map((name) => [name, join(lab.dir, name)]),
  );
  const install = (from: Env) => Object.entries(from).forEach(([name, file]) => copyFileSync(file, files[name]));
  const first = await nomad.createToken(readPolicy("view"));
  const second = await nomad.createToken(readPolicy("view"));
  install(otherCluster.certificates);
  writeFileSync(files.NOMAD_TOKEN_FILE, `${first}\n`);
  const { url, child } = await lab.serve({ NOMAD_ADDR: nomad.address, ...files });
  await page.goto(`${url}/coverage`);
  await expect(notices(page)).toContainText("NOMAD_CACERT");
  install(nomad.certificates);
  await expect(page.getByRole("status")).toHaveText("live");

  // Simulate a renewal that is half done: the certificate does not match the key.
  install({ NOMAD_CLIENT_CERT: otherCluster.env.NOMAD_CLIENT_CERT });
  await child.waitForOutput(/mirroring Nomad[^]*cannot reload the credentials/);
  await nomad.deploy(systemJob("before", 16), 1);
  await expect(page.getByRole("link", { name: "before" }).first()).toBeVisible();

  install(nomad.certificates);
  writeFileSync(files.NOMAD_TOKEN_FILE, `\ufeff${second}\r\n`, "utf16le");
  await nomad.revoke(first);
  await nomad.deploy(systemJob("after", 16), 1);
  await expect(page.getByRole("link", { name: "after" }).first()).toBeVisible();
});

test("Plimsoll fails over from an agent that has stopped, and from one that hangs", async ({ lab }) => {
  const nomad = await lab.startNomad(2);
  await lab.addNodes(nomad, "steady");
  const { url, child } = await lab.serve({
    NOMAD_ADDR: `${nomad.clientAddress(1)}, ${nomad.clientAddress(2)}, ${nomad.address}`,
  });
  await waitUntilReady(url);
  const mirroredJobs = async () => (await getJson<Coverage>(`${url}/api/v1/coverage`)).jobs.map(({ job }) => job);
  const expectNewJobMirrored = async (name: string) => {
    await nomad.deploy(systemJob(name, 16, onNode("steady")), 1);
    await expect.poll(mirroredJobs, { timeout: 60_000 }).toContain(name);
  };
  await nomad.cluster("stop-node", "1");
  await expectNewJobMirrored("first");
  nomad.signal("SIGSTOP", "node-02");
  lab.onCleanup(() => Promise.resolve(nomad.signal("SIGCONT", "node-02")));
  await expectNewJobMirrored("second");
  expect([...child.stderr.matchAll(/failing over.* to="(.*?)"/g)].map((match) => match[1])).toEqual([
    nomad.clientAddress(2),
    nomad.address,
  ]);
});

test("a write whose response is lost is not sent to a second agent, and each agent gets the Basic credentials", async ({
  lab,
}) => {
  const nomad = await lab.startClusterWithGap();
  const stops: string[] = [];
  const credentials = new Set<string | undefined>();
  const agent = (name: string) =>
    startProxy(lab, nomad, {
      beforeResponse: ({ url, headers }) => {
        credentials.add(headers.authorization);
        if (!url?.includes("/stop")) return true;
        stops.push(name);
        return false;
      },
    });
  const env = {
    NOMAD_ADDR: `127.0.0.1:${await freePorts(1)},${await agent("one")},${await agent("two")}`,
    NOMAD_HTTP_AUTH: "me:a:b",
  };
  const plan = await lab.run(["plan", "--json", "--goal", "coverage"], env);
  expect(await lab.run(["apply", "-", "--yes"], env, plan.stdout)).toMatchObject({ code: 0 });
  expect(stops).toEqual(["one"]);
  expect([...credentials]).toEqual([`Basic ${btoa("me:a:b")}`]);
});

for (const EVENTS of ["true", "false"]) {
  test(`a token with partial access is detected, with the event stream ${EVENTS === "true" ? "on" : "off"}`, async ({
    lab,
  }) => {
    const nomad = await lab.startClusterWithGap({ ACL: "true", EVENTS });
    const exitCode = async (rules: string) =>
      (await lab.run(["check"], { ...nomad.env, NOMAD_TOKEN: await nomad.createToken(rules) })).code;
    const partial = [
      `${NODES}namespace "default" { ${READ} }`,
      `${NODES}namespace "*" { ${READ} }\nnamespace "shop" { policy = "deny" }`,
      `${NODES}namespace "*" { ${READ} }\nnamespace "sh*" { capabilities = ["list-jobs"] }`,
      `${NODES}namespace "*" { capabilities = ["list-jobs"] }`,
    ];
    expect(await Promise.all(partial.map(exitCode))).toEqual([2, 2, 2, 2]);
    expect(await exitCode(readPolicy("view"))).toBe(1);
  });
}

test("with incomplete data, every page shows a notice, and no plan is offered", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const env = { ...nomad.env, NOMAD_TOKEN: await nomad.createToken(`${NODES}namespace "default" { ${READ} }`) };
  const { url } = await lab.serve(env);
  for (const path of ["/placement", "/coverage", "/coverage/default/autoscaler", "/nodes/spare-1", "/rebalance", "/"]) {
    await page.goto(url + path);
    await expect(notices(page)).toContainText("Plimsoll's token can read only part of the cluster.");
    await expect(page.locator(".lead .mark")).not.toHaveClass(/good/);
    if (path === "/rebalance") await expect(headline(page)).toHaveText("No plan is offered");
  }
  await expect(page.getByRole("region", { name: "System jobs" })).toContainText("full: cannot be checked");
  await saveScreenshots(page, "partial");
  expect(await lab.run(["plan", "--json"], env)).toMatchObject({ code: 2, stdout: "" });

  // The token can read all of one namespace, so `check` only answers for that namespace.
  const argLists = [[], ["autoscaler"], ["--namespace", "shop"], ["default/autoscaler"], ["--namespace", "default"]];
  const codes = (...more: string[]) =>
    Promise.all(argLists.map(async (args) => (await lab.run(["check", ...args, ...more], env)).code));
  expect(await codes()).toEqual([2, 2, 2, 1, 1]);
  expect(await codes("--node", "spare-1")).toEqual([2, 2, 2, 0, 0]);
});

test("the view policy can plan but not apply, and the operate policy can apply", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap({ ACL: "true" });
  const envWithPolicy = async (rules: string) => ({ ...nomad.env, NOMAD_TOKEN: await nomad.createToken(rules) });
  const viewer = await envWithPolicy(readPolicy("view"));
  const operator = await envWithPolicy(readPolicy("operate"));
  const plan = (await lab.run(["plan", "--json"], viewer)).stdout;

  const refused = await lab.run(["apply", "-", "--yes"], viewer, plan);
  expect(refused.code, refused.stderr).toBe(2);
  expect(refused.stderr).toMatch(/NOMAD_TOKEN.*Variables/);
  expect(await nomad.allocs("cache")).toHaveLength(3);

  expect(await lab.run(["apply", "-", "--yes"], operator, plan)).toMatchObject({ code: 0 });
  const { url } = await lab.serve(viewer);
  await expect
    .poll(async () => (await (await fetch(`${url}/api/v1/runs`)).json()) as unknown)
    .toMatchObject({ runs: [{ outcome: "done" }] });
});
