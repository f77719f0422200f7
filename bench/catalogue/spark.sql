-- The documents of catalogue.yaml as nested Parquet, by Spark. Each table is a view over JDBC.
INSERT OVERWRITE DIRECTORY '$output/video' USING parquet
SELECT /*+ BROADCAST(c, a) */ v.id, v.album_id, v.episode, v.title, v.summary, v.poster, v.seconds,
  c.name AS category, a.name AS area, v.updated_at,
  CASE WHEN s.video_id IS NOT NULL THEN struct(s.plays, s.likes) END AS stats,
  coalesce(t.tags.name, array()) AS tags, coalesce(r.streams, array()) AS streams
FROM video v
  LEFT JOIN category c ON c.id = v.category_id
  LEFT JOIN area a ON a.id = v.area_id
  LEFT JOIN video_stat s ON s.video_id = v.id
  LEFT JOIN (SELECT /*+ BROADCAST(tag) */ video_id, sort_array(collect_list(struct(tag_id, name))) AS tags
             FROM video_tag LEFT JOIN tag ON id = tag_id GROUP BY video_id) t ON t.video_id = v.id
  LEFT JOIN (SELECT video_id, sort_array(collect_list(struct(height, bytes, url))) AS streams
             FROM video_stream GROUP BY video_id) r ON r.video_id = v.id
WHERE v.status = 1;

INSERT OVERWRITE DIRECTORY '$output/album' USING parquet
SELECT /*+ BROADCAST(c, a) */ b.id, b.title, b.summary, c.name AS category, a.name AS area, b.score,
  b.released,
  coalesce(transform(e.videos, v -> named_struct('id', v.id, 'episode', v.episode, 'title', v.title,
    'summary', v.summary, 'seconds', v.seconds, 'category', v.category)), array()) AS videos
FROM album b
  LEFT JOIN category c ON c.id = b.category_id
  LEFT JOIN area a ON a.id = b.area_id
  LEFT JOIN (SELECT /*+ BROADCAST(k) */ album_id,
               sort_array(collect_list(struct(episode, v.id, title, summary, seconds, k.name AS category)))
                 AS videos
             FROM video v LEFT JOIN category k ON k.id = v.category_id
             WHERE v.status = 1 GROUP BY album_id) e ON e.album_id = b.id;
