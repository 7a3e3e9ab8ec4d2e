//! The config that each decision was made under. Decisions share one copy of it, and configs one of each lookup table.

use std::collections::BTreeMap;

use rrsi_config::Config;
use rrsi_config::lookup::LookupFile;
use rusqlite::params;

use super::Journal;
use crate::catalog::json;
use crate::{Result, StoreError};

const ZSTD_LEVEL: i32 = 3;

impl Journal<'_> {
    /// With its anchors and lookup tables.
    pub fn past_config(&self, id: i64) -> Result<Config> {
        let read = |row: &rusqlite::Row<'_>| Ok::<_, StoreError>((json(row, 0)?, json(row, 1)?));
        let (mut config, digests): (Config, BTreeMap<String, String>) =
            self.db.connection.query_row_and_then("SELECT json, tables FROM configs WHERE id = ?", [id], read)?;
        for (name, digest) in digests {
            let query = "SELECT content FROM lookup_tables WHERE digest = ?";
            let content: Vec<u8> = self.db.connection.query_row(query, [digest], |row| row.get(0))?;
            let content = zstd::decode_all(&content[..]).map_err(|cause| StoreError::Catalog(cause.into()))?;
            config.tables.insert(name, serde_json::from_slice(&content)?);
        }
        Ok(config)
    }

    pub(super) fn keep_config(&self, config: &Config) -> Result<i64> {
        let digests = config.tables.iter().map(|(name, table)| Ok((name, self.keep_table(table)?)));
        let tables = serde_json::to_string(&digests.collect::<Result<BTreeMap<_, _>>>()?)?;
        let json = serde_json::to_string(&Config { tables: BTreeMap::new(), ..config.clone() })?;
        let known = "SELECT id FROM configs WHERE id = (SELECT max(id) FROM configs) AND json = ? AND tables = ?";
        if let Some(id) = self.db.one(known, [&json, &tables], |row| Ok(row.get(0)?))? {
            return Ok(id);
        }
        self.db.execute("INSERT INTO configs VALUES (NULL, ?, ?)", [&json, &tables])?;
        Ok(self.db.connection.last_insert_rowid())
    }

    /// Returns its digest.
    fn keep_table(&self, table: &LookupFile) -> Result<String> {
        let digest = table.digest();
        if self.db.one("SELECT 1 FROM lookup_tables WHERE digest = ?", [&digest], |_| Ok(()))?.is_none() {
            let content = zstd::bulk::compress(&serde_json::to_vec(table)?, ZSTD_LEVEL);
            let content = content.map_err(|cause| StoreError::Catalog(cause.into()))?;
            self.db.execute("INSERT INTO lookup_tables VALUES (?, ?)", params![digest, content])?;
        }
        Ok(digest)
    }
}
