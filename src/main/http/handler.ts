import type { IncomingMessage, ServerResponse } from "node:http";
import { getRequestListener } from "@hono/node-server";
import type { Database } from "../../index.js";
import type { HttpOptions } from "./options.js";
import { createRoutes } from "./routes.js";

/** A request listener. It answers every request, failures included, and never rejects. */
export type HttpHandler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** The routes under `/lean/v0/`, and `/metrics`. They only read; any other path is a 404. */
export function createHttpHandler(db: Database, options: HttpOptions = {}): HttpHandler {
  return getRequestListener(createRoutes(db, options).fetch, { overrideGlobalObjects: false });
}
