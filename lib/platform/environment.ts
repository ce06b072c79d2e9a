// The environment as the program will see it.
import { withPm2Variables } from './pm2.js';

/** A runtime that imitates Node's public interface, and has neither its internals nor its libuv. */
export const otherRuntime = ['Deno', 'Bun'].find((name) => name.toLowerCase() in process.versions);

interface Deno {
  permissions: { querySync(descriptor: { name: string }): { state: string } };
}

export function environment(): NodeJS.ProcessEnv {
  const deno = (globalThis as { Deno?: Deno }).Deno;
  // Deno stops a program that reads it without leave.
  return !deno || deno.permissions.querySync({ name: 'env' }).state === 'granted'
    ? withPm2Variables(process.env)
    : {};
}

/** Whoever sets it in a hurry means "off", however they spell that. */
export const isDisabled = !/^(0|false|)$/i.test(environment().SDP_DISABLE?.trim() ?? '');
