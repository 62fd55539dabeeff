// A wrong address, token or certificate is named, and a token that sees only part is found out.

import { join } from "node:path";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { policy } from "../support/nomad.ts";
import { headline, notices, screenshots } from "../support/pages.ts";
import { type Env, freePorts } from "../support/process.ts";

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
  const files = (dir: string) => ({
    NOMAD_CACERT: join(dir, "nomad-agent-ca.pem"),
    NOMAD_CLIENT_CERT: join(dir, "global-cli-nomad.pem"),
    NOMAD_CLIENT_KEY: join(dir, "global-cli-nomad-key.pem"),
  });
  const good = { NOMAD_ADDR: nomad.address, ...files(nomad.dir) };
  for (const more of [
    {},
    { NOMAD_TLS_SERVER_NAME: "server.global.nomad" },
    { NOMAD_CACERT: "", NOMAD_SKIP_VERIFY: "1" },
  ] as Env[]) {
    expect(await lab.run(["check"], { ...good, ...more })).toMatchObject({ code: 0, stderr: "" });
  }
  await expectRefusal(lab, { ...good, NOMAD_CACERT: "" }, "NOMAD_CACERT");
  await expectRefusal(lab, { ...good, NOMAD_CACERT: files(stranger.dir).NOMAD_CACERT }, "NOMAD_CACERT");
  await expectRefusal(lab, { ...good, NOMAD_TLS_SERVER_NAME: "server.mars.nomad" }, "NOMAD_TLS_SERVER_NAME");
  await expectRefusal(lab, { ...good, NOMAD_CLIENT_CERT: "", NOMAD_CLIENT_KEY: "" }, "NOMAD_CLIENT_CERT");
  await expectRefusal(lab, { ...good, ...files(stranger.dir), NOMAD_CACERT: good.NOMAD_CACERT }, "NOMAD_CLIENT_CERT");
  await expectRefusal(lab, { ...good, NOMAD_ADDR: nomad.address.replace("https", "http") }, "expects https://");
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
