// Starts a real nginx on loopback, with the configuration in `deploy/nginx.conf`.

import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect } from "./fixtures.ts";
import { Child, ROOT } from "./process.ts";

/** Starts nginx in front of `upstream`. `edit` can change the `location` block. */
export async function startNginx(
  lab: Lab,
  port: number,
  upstream: string,
  edit = (text: string) => text,
): Promise<void> {
  const dir = mkdtempSync(join(lab.dir, "nginx"));
  const location = edit(readFileSync(join(ROOT, "deploy/nginx.conf"), "utf8")).replace("127.0.0.1:4680", upstream);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${dir};`);
  const http = `access_log off; ${folders.join(" ")} server { listen 127.0.0.1:${port};\n${location}}`;
  // When run as root, nginx switches to an account that may not exist on this system.
  const user = process.getuid?.() === 0 ? "user root root;" : "";
  const config = `${user} daemon off; master_process off; pid ${dir}/pid; events {} http { ${http} }`;
  writeFileSync(join(dir, "nginx.conf"), config);
  const child = lab.stopOnCleanup(new Child("nginx", ["-e", "stderr", "-p", dir, "-c", join(dir, "nginx.conf")]));
  const healthStatus = () =>
    fetch(`http://127.0.0.1:${port}/plimsoll/healthz`).then(
      (response) => response.status,
      () => child.stderr,
    );
  await expect.poll(healthStatus).toBe(200);
}
