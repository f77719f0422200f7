import java.util.ArrayList;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileUtil;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/**
 * Runs the name nodes and the data node of hdfs_cluster.py in one JVM, which starts faster than three.
 * Arguments: DIRECTORY NAME_NODE_COUNT ACTIVE_INDEX. The class path has the *-site.xml files.
 */
class HdfsCluster {
    static Configuration createNameNodeConfiguration(String directory, int index) {
        var configuration = new HdfsConfiguration();
        configuration.set("dfs.nameservice.id", "cluster");
        configuration.set("dfs.ha.namenode.id", "nn" + index);
        configuration.set("dfs.namenode.name.dir", "file://" + directory + "/name" + index);
        return configuration;
    }

    /** Formats the first name node, and copies its image to the second. */
    static void formatIfNew(String directory, int nameNodeCount) throws Exception {
        var configuration = createNameNodeConfiguration(directory, 0);
        var fileSystem = org.apache.hadoop.fs.FileSystem.getLocal(configuration).getRaw();
        var image = new Path(directory, "name0");
        if (fileSystem.exists(image)) {
            return;
        }
        NameNode.format(configuration);
        if (nameNodeCount > 1) {
            FileUtil.copy(fileSystem, image, fileSystem, new Path(directory, "name1"), false, configuration);
        }
    }

    public static void main(String[] arguments) {
        try {
            String directory = arguments[0];
            int nameNodeCount = Integer.parseInt(arguments[1]);
            DefaultMetricsSystem.setMiniClusterMode(true);
            formatIfNew(directory, nameNodeCount);
            var nameNodes = new ArrayList<NameNode>();
            for (int index = 0; index < nameNodeCount; index++) {
                nameNodes.add(new NameNode(createNameNodeConfiguration(directory, index)));
            }
            if (nameNodeCount > 1) {
                nameNodes.get(Integer.parseInt(arguments[2])).getRpcServer()
                    .transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
            }
            DataNode.createDataNode(null, new HdfsConfiguration());
            Thread.currentThread().join();
        } catch (Exception exception) {
            // The servers' threads would keep the JVM running.
            exception.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }
}
