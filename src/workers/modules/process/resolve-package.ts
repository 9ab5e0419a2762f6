// Lets a module import verity-db from a folder that has no copy of it. Node also loads this file
// as its resolution hook.
import Module, { type ResolveHook, register } from "node:module";
import { fileURLToPath, pathToFileURL } from "node:url";
import { workerPath } from "../../../shared/installation.js";

const OURS = /^verity-db(\/|$)/;

/** A copy that the module's project has installed comes first. */
export const resolve: ResolveHook = async (specifier, context, next) => {
  try {
    return await next(specifier, context);
  } catch (error) {
    if (!OURS.test(specifier)) throw error;
    return next(specifier, { ...context, parentURL: import.meta.url });
  }
};

export function resolveOwnPackage(): void {
  register(pathToFileURL(workerPath("module-resolver")));
  // On Node 20 `require` passes through no public hook.
  const loader = Module as unknown as { _resolveFilename(...args: unknown[]): string };
  const resolveFilename = loader._resolveFilename;
  loader._resolveFilename = (request, ...rest) => {
    try {
      return resolveFilename.call(loader, request, ...rest);
    } catch (error) {
      if (!OURS.test(String(request))) throw error;
      return fileURLToPath(import.meta.resolve(String(request)));
    }
  };
}
