import { readFile } from "node:fs/promises";
import { Hono, type MiddlewareHandler } from "hono";
import type { Database } from "../../index.js";
import { builtFile } from "../../shared/installation.js";
import { slotsInQuery } from "./diagnostic-routes.js";
import type { HttpOptions } from "./options.js";
import { overviewOf } from "./page-data.js";
import type { NodeEnv } from "./response-limit.js";
import { sendJson, shareAnswer } from "./responses.js";

const FILES = {
  "/": ["index.html", "text/html"],
  "/page/main.js": ["main.js", "text/javascript"],
  "/page/style.css": ["style.css", "text/css"],
} as const;

/** However many pages are open, their data is built no more often than this. */
const DATA_GAP_MS = 1000;

export function createPageRoutes(
  db: Database,
  options: HttpOptions,
  limited: MiddlewareHandler<NodeEnv>,
): Hono<NodeEnv> {
  const routes = new Hono<NodeEnv>();
  for (const [path, [name, type]] of Object.entries(FILES)) {
    routes.get(path, limited, async (c) =>
      c.body(await readFile(builtFile("page", name), "utf8"), 200, {
        "Content-Type": `${type}; charset=utf-8`,
        "Cache-Control": "no-cache",
      }),
    );
  }
  const dataAt = async (at?: number): Promise<Buffer[]> => [
    Buffer.from(JSON.stringify(await overviewOf(db, options, at))),
  ];
  const liveData = shareAnswer(dataAt, DATA_GAP_MS);
  return (
    routes
      .get("/page/data", limited, async (c) => {
        const at = slotsInQuery(c, "at");
        return sendJson(c, await (at === undefined ? liveData() : dataAt(at)));
      })
      // That is where ethlambda draws its tree.
      .get("/lean/v0/fork_choice/ui", (c) => c.redirect("/"))
  );
}
