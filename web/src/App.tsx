import { useEffect, useState } from "preact/hooks";
import type { Answers } from "./api";
import { useLanguage } from "./appearance";
import { Unsaved } from "./form/Unsaved";
import { adoptConventions } from "./format";
import { type Query, SignedOut } from "./host";
import { LIVE, useLoad } from "./load";
import { Banners, Footer, Header } from "./parts/Frame";
import { SetUp } from "./parts/SetUp";
import { Await } from "./parts/States";
import { useRoute, useScrollMemory } from "./route";
import { useSigningOut } from "./session";
import { Activity } from "./views/Activity";
import { Group } from "./views/Group";
import { History } from "./views/History";
import { Settings } from "./views/Settings";
import { SignIn } from "./views/SignIn";
import { Today } from "./views/Today";
import { Welcome } from "./views/Welcome";

export function App({ linkedToken }: { linkedToken: string }) {
  useLanguage();
  const [signIn, setSignIn] = useState(linkedToken ? { token: linkedToken } : null);
  const [isSigningOut, setSigningOut] = useSigningOut();
  if (isSigningOut && !signIn) setSignIn({ token: "" });
  if (!signIn) {
    return <Dashboard onSignedOut={() => setSignIn({ token: "" })} onSignOut={() => setSigningOut(true)} />;
  }
  return (
    <SignIn
      linkedToken={signIn.token}
      isSigningOut={isSigningOut}
      onDone={() => {
        setSigningOut(false);
        setSignIn(null);
      }}
    />
  );
}

function Dashboard({ onSignedOut, onSignOut }: { onSignedOut: () => void; onSignOut: () => void }) {
  const { view, query } = useRoute();
  const status = useLoad("status", {}, LIVE);
  useLoad("choices"); // makes the server ask QQ for the names that every view shows
  const isSignedOut = status.error instanceof SignedOut;
  useEffect(() => {
    if (isSignedOut) onSignedOut();
  }, [isSignedOut, onSignedOut]);
  useScrollMemory(`${view} ${query.id}`);
  if (isSignedOut) return null;
  if (status.data) adoptConventions(status.data);

  return (
    <>
      <Header view={view} onSignOut={onSignOut} />
      <main>
        <Await loaded={status}>
          {(data) => (
            <>
              <Banners status={data} />
              <Unsaved />
              <View view={view} query={query} status={data} />
            </>
          )}
        </Await>
      </main>
      {status.data && <Footer status={status.data} isCurrent={!status.error} />}
    </>
  );
}

function View({ view, query, status }: { view: string; query: Query; status: Answers["status"] }) {
  if (view === "history")
    return <History query={query} now={status.now} isInMoney={status.has_monthly_budget} />;
  if (view === "activity") return <Activity now={status.now} limitsHttp={status.limits_http} />;
  if (view === "settings") return <Settings page={query.page} />;
  if (view === "group" && query.id) return <Group key={query.id} id={query.id} />;
  return <Home status={status} isAskedToWelcome={view === "welcome"} />;
}

function Home({ status, isAskedToWelcome }: { status: Answers["status"]; isAskedToWelcome: boolean }) {
  const { data, pending } = useLoad("welcome");
  // The questions stay until they are answered, whatever else is saved or reloaded meanwhile.
  const [isFirst, setFirst] = useState<boolean>();
  if (isFirst === undefined && data) setFirst(data.due);
  if (isFirst === undefined && (pending || data)) return null;
  if (isFirst || isAskedToWelcome) return <Welcome isFirst={!!isFirst} onDone={() => setFirst(false)} />;
  return (
    <>
      <SetUp steps={status.set_up} />
      <Today host={status.host} isInMoney={status.has_monthly_budget} />
    </>
  );
}
