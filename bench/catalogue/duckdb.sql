-- The documents of catalogue.yaml as nested Parquet, by DuckDB. `source` is the attached database.
-- Both datasets use the videos, which are read once. Sorting each list is faster than an ordered aggregate.
CREATE TEMP TABLE video AS FROM mysql_query('source', 'SELECT * FROM video WHERE status = 1');

COPY (
  SELECT v.id, v.album_id, v.episode, v.title, v.summary, v.poster, v.seconds,
    c.name AS category, a.name AS area, v.updated_at,
    CASE WHEN s.video_id IS NOT NULL THEN struct_pack(s.plays, s.likes) END AS stats,
    list_transform(list_sort(coalesce(t.tags, [])), lambda tag: tag.name) AS tags,
    list_sort(coalesce(r.streams, [])) AS streams
  FROM video v
    LEFT JOIN source.category c ON c.id = v.category_id
    LEFT JOIN source.area a ON a.id = v.area_id
    LEFT JOIN source.video_stat s ON s.video_id = v.id
    LEFT JOIN (SELECT video_id, list(struct_pack(tag_id, name)) AS tags
               FROM source.video_tag LEFT JOIN source.tag ON id = tag_id GROUP BY video_id) t
      ON t.video_id = v.id
    LEFT JOIN (SELECT video_id, list(struct_pack(height, bytes, url)) AS streams
               FROM source.video_stream GROUP BY video_id) r ON r.video_id = v.id
) TO '$output/video' ($options);

COPY (
  SELECT b.id, b.title, b.summary, c.name AS category, a.name AS area, b.score, b.released,
    list_transform(list_sort(coalesce(e.videos, [])),
      lambda v: {id: v.id, episode: v.episode, title: v.title, summary: v.summary, seconds: v.seconds,
                 category: v.category}) AS videos
  FROM source.album b
    LEFT JOIN source.category c ON c.id = b.category_id
    LEFT JOIN source.area a ON a.id = b.area_id
    LEFT JOIN (SELECT album_id,
                 list(struct_pack(episode, v.id, title, summary, seconds, category := k.name)) AS videos
               FROM video v LEFT JOIN source.category k ON k.id = v.category_id GROUP BY album_id) e
      ON e.album_id = b.id
) TO '$output/album' ($options);
