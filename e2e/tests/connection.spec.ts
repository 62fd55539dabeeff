// A wrong address, token or certificate is named, and a token that sees only part is found out.

import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { on, policy, system } from "../support/nomad.ts";
import { headline, notices, screenshots } from "../support/pages.ts";
import { type Env, freePorts } from "../support/process.ts";
import { proxy } from "../support/proxy.ts";

const READ = 'capabilities = ["list-jobs", "read-job"]';
const NODES = 'node { policy = "read" }\n';

async function expectRefusal(lab: Lab, env: Env, words: string): Promise<void> {
  const { code, stderr } = await lab.run(["check"], env);
  expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringContaining(words) as unknown });
}

test("a wrong address, region or token names its variable", async ({ lab }) => {
  const nomad = await lab.nomad(0, { ACL: "true" });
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
  expect((await lab.run(["check"], { ...nomad.env, NOMAD_TOKEN: `${nomad.token}\n` })).code).toBe(0);
});

test("a wrong certificate names its variable", async ({ lab }) => {
  const [nomad, stranger] = [await lab.nomad(0, { TLS: "true" }), await lab.nomad(0, { TLS: "true" })];
  const [good, folder] = [nomad.env, join(lab.dir, "roots")];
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
  await expectRefusal(lab, { ...good, NOMAD_CACERT: stranger.env.NOMAD_CACERT }, "NOMAD_CACERT");
  await expectRefusal(lab, { ...good, NOMAD_TLS_SERVER_NAME: "server.mars.nomad" }, "NOMAD_TLS_SERVER_NAME");
  await expectRefusal(lab, { ...good, NOMAD_CLIENT_CERT: "", NOMAD_CLIENT_KEY: "" }, "NOMAD_CLIENT_CERT");
  await expectRefusal(lab, { ...good, ...stranger.certificates, NOMAD_CACERT: good.NOMAD_CACERT }, "NOMAD_CLIENT_CERT");
  await expectRefusal(lab, { ...good, NOMAD_ADDR: nomad.address.replace("https", "http") }, "expects https://");
});

test("renewed certificates and a renewed token are picked up without a restart", async ({ lab, page }) => {
  const [nomad, stranger] = await Promise.all([
    lab.nomad(0, { ACL: "true", TLS: "true" }),
    lab.nomad(0, { TLS: "true" }),
  ]);
  await lab.join(nomad, "a");
  const files = Object.fromEntries(
    [...Object.keys(nomad.certificates), "NOMAD_TOKEN_FILE"].map((name) => [name, join(lab.dir, name)]),
  );
  const install = (from: Env) => Object.entries(from).forEach(([name, file]) => copyFileSync(file, files[name]));
  const [first, second] = [await nomad.tokenWith(policy("view")), await nomad.tokenWith(policy("view"))];
  install(stranger.certificates);
  writeFileSync(files.NOMAD_TOKEN_FILE, `${first}\n`);
  const { url, child } = await lab.serve({ NOMAD_ADDR: nomad.address, ...files });
  await page.goto(`${url}/coverage`);
  await expect(notices(page)).toContainText("NOMAD_CACERT");
  install(nomad.certificates);
  await expect(page.getByRole("status")).toHaveText("live");

  // Half a renewal: a certificate that is not the key's.
  install({ NOMAD_CLIENT_CERT: stranger.env.NOMAD_CLIENT_CERT });
  await child.printed(/mirroring Nomad[^]*keeping the credentials/);
  await nomad.deploy(system("before", 16), 1);
  await expect(page.getByRole("link", { name: "before" }).first()).toBeVisible();

  install(nomad.certificates);
  writeFileSync(files.NOMAD_TOKEN_FILE, `\ufeff${second}\r\n`, "utf16le");
  await nomad.revoke(first);
  await nomad.deploy(system("after", 16), 1);
  await expect(page.getByRole("link", { name: "after" }).first()).toBeVisible();
});

test("it fails over from an agent that has stopped, and from one that hangs", async ({ lab, page }) => {
  const nomad = await lab.nomad(2);
  await lab.join(nomad, "steady");
  const { url, child } = await lab.serve({ NOMAD_ADDR: `${nomad.agent(1)}, ${nomad.agent(2)}, ${nomad.address}` });
  await page.goto(`${url}/coverage`);
  await expect(page.getByRole("status")).toHaveText("live");
  const shows = async (name: string) => {
    await nomad.deploy(system(name, 16, on("steady")), 1);
    await expect(page.getByRole("link", { name }).first()).toBeVisible({ timeout: 60_000 });
  };
  await nomad.cluster("stop-node", "1");
  await shows("first");
  nomad.signal("SIGSTOP", "node-02");
  lab.atEnd(() => Promise.resolve(nomad.signal("SIGCONT", "node-02")));
  await shows("second");
  expect([...child.stderr.matchAll(/failing over.* to="(.*?)"/g)].map((match) => match[1])).toEqual([
    nomad.agent(2),
    nomad.address,
  ]);
});

test("a write whose answer is lost is not sent to a second agent, and each gets the Basic credentials", async ({
  lab,
}) => {
  const nomad = await lab.threeOfFour();
  const [stops, credentials] = [[] as string[], new Set<string | undefined>()];
  const agent = (name: string) =>
    proxy(lab, nomad, {
      exit: ({ url, headers }) => {
        credentials.add(headers.authorization);
        return !url?.includes("/stop") || stops.push(name) === 0;
      },
    });
  const env = {
    NOMAD_ADDR: `127.0.0.1:${await freePorts(1)},${await agent("one")},${await agent("two")}`,
    NOMAD_HTTP_AUTH: "me:a:b",
  };
  const plan = await lab.run(["plan", "--json", "--goal", "coverage"], env);
  expect(await lab.run(["apply", "-", "--yes"], env, plan.stdout)).toMatchObject({ code: 0 });
  expect([stops, [...credentials]]).toEqual([["one"], [`Basic ${btoa("me:a:b")}`]]);
});

for (const EVENTS of ["true", "false"]) {
  test(`a partial token is told from a whole one, with the event stream ${EVENTS === "true" ? "on" : "off"}`, async ({
    lab,
  }) => {
    const nomad = await lab.threeOfFour({ ACL: "true", EVENTS });
    const exitCode = async (rules: string) =>
      (await lab.run(["check"], { ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(rules) })).code;
    const partial = [
      `${NODES}namespace "default" { ${READ} }`,
      `${NODES}namespace "*" { ${READ} }\nnamespace "shop" { policy = "deny" }`,
      `${NODES}namespace "*" { ${READ} }\nnamespace "sh*" { capabilities = ["list-jobs"] }`,
      `${NODES}namespace "*" { capabilities = ["list-jobs"] }`,
    ];
    expect(await Promise.all(partial.map(exitCode))).toEqual([2, 2, 2, 2]);
    expect(await exitCode(policy("view"))).toBe(1);
  });
}

test("on a partial picture every page says so, and no plan is offered", async ({ lab, page }) => {
  const nomad = await lab.threeOfFour({ ACL: "true" });
  const env = { ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(`${NODES}namespace "default" { ${READ} }`) };
  const { url } = await lab.serve(env);
  for (const path of ["/placement", "/coverage", "/coverage/default/autoscaler", "/nodes/spare-1", "/rebalance", "/"]) {
    await page.goto(url + path);
    await expect(notices(page)).toContainText("The token sees only part of the cluster.");
    await expect(page.locator(".lead .mark")).not.toHaveClass(/good/);
    if (path === "/rebalance") await expect(headline(page)).toHaveText("No plan is offered");
  }
  await expect(page.getByText("full cannot be judged")).toBeVisible();
  await screenshots(page, "partial");
  expect(await lab.run(["plan", "--json"], env)).toMatchObject({ code: 2, stdout: "" });

  // The token shows all of one namespace, so only a question that stays within it is answered.
  const questions = [[], ["autoscaler"], ["--namespace", "shop"], ["default/autoscaler"], ["--namespace", "default"]];
  const codes = (...more: string[]) =>
    Promise.all(questions.map(async (args) => (await lab.run(["check", ...args, ...more], env)).code));
  expect(await codes()).toEqual([2, 2, 2, 1, 1]);
  expect(await codes("--node", "spare-1")).toEqual([2, 2, 2, 0, 0]);
});

test("the viewing policy can plan and change nothing, and the operating policy can apply", async ({ lab }) => {
  const nomad = await lab.threeOfFour({ ACL: "true" });
  const as = async (rules: string) => ({ ...nomad.env, NOMAD_TOKEN: await nomad.tokenWith(rules) });
  const [viewer, operator] = [await as(policy("view")), await as(policy("operate"))];
  const plan = (await lab.run(["plan", "--json"], viewer)).stdout;

  const refused = await lab.run(["apply", "-", "--yes"], viewer, plan);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringMatching(/NOMAD_TOKEN.*Variables/)]);
  expect(await nomad.allocs("cache")).toHaveLength(3);

  expect(await lab.run(["apply", "-", "--yes"], operator, plan)).toMatchObject({ code: 0 });
  const { url } = await lab.serve(viewer);
  await expect
    .poll(async () => (await (await fetch(`${url}/api/v1/runs`)).json()) as unknown)
    .toMatchObject({ runs: [{ outcome: "done" }] });
});
