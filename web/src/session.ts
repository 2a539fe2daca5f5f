// Signing out takes effect on the page at once. Until the server has heard of it, the browser remembers.

import { useEffect, useState } from "preact/hooks";
import { remembered } from "./appearance";
import { signOut } from "./host";
import { LIVE } from "./load";

const KEY = `signing-out-${location.pathname}`;

const isSigningOut = () => !!remembered(KEY);

/** Whether the server has yet to hear of a sign-out, and how to begin one or call it off. */
export function useSigningOut() {
  const [isOwed, setOwed] = useState(isSigningOut);

  function owe(owed: boolean) {
    remembered(KEY, owed ? "yes" : "");
    setOwed(owed);
  }

  useEffect(() => {
    const followOtherTabs = () => setOwed(isSigningOut());
    addEventListener("storage", followOtherTabs);
    return () => removeEventListener("storage", followOtherTabs);
  }, []);
  useEffect(() => {
    if (!isOwed) return;
    const tell = () =>
      signOut().then(
        () => owe(false),
        () => {},
      );
    const timer = setInterval(tell, LIVE);
    tell();
    return () => clearInterval(timer);
  }, [isOwed]);
  return [isOwed, owe] as const;
}
