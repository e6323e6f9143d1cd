//! `menagerie token`: manages tokens straight in the store, so it needs none itself.
//! A running server sees the change.

use clap::{Args, Subcommand};

use super::{Result, folder};
use crate::store::{Location, Scope, Store, StoreError, TokenName};

#[derive(Debug, Args)]
pub struct Token {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    location: Location,
}

#[derive(Debug, Subcommand)]
enum Action {
    /// Make a token and print it, this once
    Create {
        /// Who or what it is for
        #[arg(value_parser = |name: &str| TokenName::try_from(name.to_owned()))]
        name: TokenName,
        /// What it may do
        #[arg(long, value_enum, default_value_t = Scope::Full)]
        scope: Scope,
    },
    /// List the tokens, without their secrets
    List,
    /// Revoke a token, with its sessions
    Revoke {
        /// As `list` shows it
        name: String,
    },
}

impl Token {
    pub fn run(self) -> Result {
        folder::visit(&self.location, async |store| self.action.run(store).await)
    }
}

impl Action {
    async fn run(&self, store: &Store) -> Result {
        match self {
            Self::Create { name, scope } => {
                println!("{}", store.issue_token(name, *scope).await?.token);
                if !store.credentials().await?.tokens.values().any(|scope| *scope == Scope::Full) {
                    eprintln!("note: the server now wants a token for everything, and no full one is stored");
                }
            }
            Self::List => {
                for token in store.all_tokens().await? {
                    let scope = if token.scope == Scope::Full { "full" } else { "predict" };
                    println!("{:.0}  {scope:7}  {}", token.created_at, token.name);
                }
            }
            Self::Revoke { name } => {
                let token = store.all_tokens().await?.into_iter().find(|token| token.name == *name);
                store.revoke_token(token.ok_or_else(|| format!("there is no token named `{name}`"))?.id).await?;
            }
        }
        Ok(())
    }
}

/// Gives a server that other machines can reach its first token. One whose tokens were revoked gets no other.
pub async fn issue_first(store: &Store) -> Result<Option<String>> {
    let credentials = store.credentials().await?;
    if !credentials.ever_issued {
        return match store.issue_token(&"first".to_owned().try_into()?, Scope::Full).await {
            // A replica that started at the same moment has made it.
            Err(StoreError::Conflict(_)) => Ok(None),
            issued => Ok(Some(issued?.token)),
        };
    }
    if !credentials.tokens.values().any(|scope| *scope == Scope::Full) {
        tracing::warn!("there is no full token; `menagerie token create NAME` makes one");
    }
    Ok(None)
}
